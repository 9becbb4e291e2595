"""Evidence that a saved trial once had and has lost."""

import pandas as pd

from coordinators.marks import Mark
from harness.analysis.wording import counted
from harness.runfolder.history import History


def gaps(history: History) -> list[str]:
    if not history.trial.rows:
        return _disagreements(history)
    return [
        f"{name}.parquet has {counted(len(table), 'row')}, and was saved with {saved:,}"
        for name, saved in history.trial.rows.items()
        if len(table := getattr(history, name, ())) != saved
    ]


def _disagreements(history: History) -> list[str]:
    """Version 0.1 saved no counts, but each of its tables knows of rows that the others must have."""
    clients, events, witnesses = history.clients, history.events, history.witnesses
    # Redis can lose what it acknowledged, which is a finding and not a gap.
    forgetful = [store for store, engine in history.trial.engines.items() if engine == "redis"]
    done = events[events["mark"].isin([Mark.APPLIED, Mark.COMMITTED]) & ~events["store"].isin(forgetful)]
    written = _ids(done[done["verb"] != "undo"]).difference([""])
    missing = {
        "clients": written.difference(_ids(clients)),
        "witnesses": written.difference(_ids(witnesses)),
        "events": _ids(clients[clients["outcome"] == "committed"]).difference(_ids(events)),
    }
    return [
        f"{name}.parquet has no row for {counted(len(ids), 'operation')} that committed a step"
        for name, ids in missing.items()
        if len(ids)
    ]


def _ids(table: pd.DataFrame) -> set[str]:
    return set(table["op_id"].unique())
