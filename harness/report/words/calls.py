"""What a crash of the user's service did to its calls to other companies' APIs."""

from harness.analysis.crash_matrix import KindMatrix, Struck
from harness.analysis.crashes.calls import RouteEnd
from harness.analysis.wording import listed


def story(matrix: KindMatrix, struck: Struck) -> str:
    """Returns "Killed after call 1, POST /v1/charges took effect twice: the retry had a new Idempotency-Key."

    It is empty if the calls have no part in what went wrong.
    """
    point, episode = matrix.point_of(struck), struck.crash.episode
    if not point or not episode or not struck.end:
        return ""
    routes = matrix.norm.route_ends(episode)
    stand, lack = matrix.norm.tables_changed(episode), matrix.norm.tables_left_alone(episode)
    clauses = [_too_often(each) for each in routes if each.made > each.usual]
    unsent = [_too_seldom(each) for each in routes if each.made < each.usual]
    done = [each.route for each in routes if 0 < each.made == each.usual]
    if unsent and (stand or done):
        had = [f"its changes to {listed(stand)} stand"] if stand else []
        had += [f"{listed(done)} took effect"] if done else []
        clauses.append(f"{listed(had)}, but {listed(unsent)}")
    elif done and lack and not clauses:
        clauses.append(f"{listed(done)} took effect, but its changes to {listed(lack)} are missing")
    else:
        clauses += [_too_seldom(each) for each in routes if 0 < each.made < each.usual]
    if not clauses:
        return ""
    text = f"Killed {point.side} {point.commit.label}, {'; '.join(clauses)}."
    if refused := [each.route for each in routes if each.key_reused]:
        text += (
            f" A call to {listed(refused)} was refused: it had an earlier call's key, and other parameters."
        )
    return text


def _too_often(end: RouteEnd) -> str:
    if not end.usual:
        return f"{end.route} took effect, which it never does with no fault"
    usual = f", and not {_times(end.usual)}" if end.usual > 1 else ""
    key = "it has no Idempotency-Key" if end.keyless else "the retry had a new Idempotency-Key"
    return f"{end.route} took effect {_times(end.made)}{usual}: {key}"


def _too_seldom(end: RouteEnd) -> str:
    if end.made:
        return f"{end.route} took effect {_times(end.made)}, and not {_times(end.usual)}"
    return (
        f"{end.route} had no effect, since its key was known"
        if end.replayed or end.key_reused
        else f"{end.route} was never sent"
    )


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")
