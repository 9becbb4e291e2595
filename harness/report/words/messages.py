"""What a crash of the user's service did to the work that its messages cause."""

from coordinators.engines import traits
from harness.analysis.crash_matrix import KindMatrix, Struck
from harness.analysis.wording import listed
from harness.runfolder.records import Trial
from harness.scenario.model import PROCESS


def brokers_of(trial: Trial) -> list[str]:
    return [name for name, engine in trial.outside.items() if not traits(engine).has_routes]


def story(matrix: KindMatrix, struck: Struck) -> str:
    """Returns "Killed after commit 1, it changed orders and nothing came to parcels, as when ...".

    It is empty unless the request's own changes and those that follow from it have been parted.
    """
    point, episode = matrix.point_of(struck), struck.crash.episode
    if not point or not episode or not brokers_of(struck.trial.trial):
        return ""
    stand, lack = matrix.norm.tables_changed(episode), matrix.norm.tables_left_alone(episode)
    commits = (commit.example for commit in matrix.norm.commits)
    own = {row.table for each in commits if not str(each.process).startswith(PROCESS) for row in each.changes}
    if not stand or not lack:
        return ""
    killed = f"Killed {point.side} {point.commit.label}"
    if own.isdisjoint(lack):
        cause = "as when a message is lost"
        return f"{killed}, it changed {listed(stand)} and nothing came to {listed(lack)}, {cause}."
    if own.isdisjoint(stand):
        cause = "as when a message is sent before its commit"
        return f"{killed}, it never changed {listed(lack)}, yet work came to {listed(stand)}, {cause}."
    return ""
