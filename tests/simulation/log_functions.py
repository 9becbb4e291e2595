"""The log's PL/pgSQL functions, statement for statement. A test fails when the originals change."""

from coordinators.twophase.call_log import CALLS, Phase
from coordinators.twophase.log import INTENT

DECISIONS, SAGAS = "indoubt_decision", "indoubt_saga"


def _admits(session, born_ms):
    yield from session.lock("indoubt_watermark", (1,), shared=True)
    return born_ms >= session.rows("indoubt_watermark")[1,]["closed_ms"]


def _change(session, table, where, **changes):
    for key, row in (yield from session.locked((), table, lambda s, row, v: where(row))).items():
        session.put(table, key, row | changes)
        return row | changes
    return None


def decide(session, attempt, op_id, outcome, reason, born_ms):
    def standing():
        rows = session.rows(DECISIONS).values()
        found = [row for row in rows if row["attempt"] == attempt or (op_id and row["op_id"] == op_id)]
        return sorted(found, key=lambda row: (row["op_id"] is None, row["op_id"]))

    if (yield from _admits(session, born_ms)):
        yield from session.lock(DECISIONS, (attempt,))
        if op_id:
            yield from session.lock(DECISIONS, "op_id", op_id)
        if not standing():
            row = {"attempt": attempt, "op_id": op_id, "outcome": outcome, "reason": reason}
            session.put(DECISIONS, (attempt,), row | {"born_ms": born_ms})
    return list(found[0].values()) if (found := standing()) else [None] * 5


def answer(session, attempt, op_id, outcome, reason, born_ms):
    def intended(row):
        return row["attempt"] == attempt and row["outcome"] == INTENT

    if row := (yield from _change(session, DECISIONS, intended, outcome=outcome, reason=reason)):
        return list(row.values())
    return (yield from decide(session, attempt, op_id, outcome, reason, born_ms))


def mix(session, attempt, op_id, store, born_ms):
    op_id = op_id or session.rows(DECISIONS).get((attempt,), {}).get("op_id")
    if born_ms >= session.rows("indoubt_watermark")[1,]["pruned_ms"]:
        yield from session.add("indoubt_mixed", {"op_id": op_id, "attempt": attempt, "store": store})
    return [(attempt, store) in session.rows("indoubt_mixed")]


def intend_call(session, op_id, attempt, called, request, born_ms):
    def ours(row):
        same = (row["op_id"], row["attempt"], row["phase"]) == (op_id, attempt, Phase.CALLING)
        return same and row["called"] < called

    if (yield from _admits(session, born_ms)):
        values = op_id, attempt, Phase.CALLING, called, request, "", born_ms
        yield from session.add(CALLS, dict(zip(session.server.tables[CALLS].columns, values, strict=True)))
    yield from _change(session, CALLS, ours, called=called, request=request)
    return _calls(session, op_id)


def advance_calls(session, op_id, phase, reason):
    def behind(row):
        return row["op_id"] == op_id and row["phase"] < phase

    yield from _change(session, CALLS, behind, phase=phase, reason=reason)
    return _calls(session, op_id)


def _calls(session, op_id):
    row = session.rows(CALLS).get((op_id,))
    return list(row.values()) if row else [None] * 7


def save(session, op_id, version, born_ms, home, phase, body, relay, message):
    def precedes(row):
        return row["op_id"] == op_id and row["version"] == version - 1

    won, changes = False, {"version": version, "phase": phase, "body": body}
    if version > 1:
        won = bool((yield from _change(session, SAGAS, precedes, **changes)))
    elif (yield from _admits(session, born_ms)):
        row = {"op_id": op_id, "born_ms": born_ms, "home": home} | changes
        won = not (yield from session.add(SAGAS, row))[1]
    if not won:
        return [False, session.rows(SAGAS).get((op_id,), {}).get("body"), None]
    row = {"op_id": op_id, "born_ms": born_ms, "relay": relay, "body": message}
    if message is not None:
        yield from session.add("indoubt_outbox", row)
    return [True, None, row.get("seq")]


FUNCTIONS = {
    f"indoubt_{each.__name__}": each for each in (decide, answer, mix, intend_call, advance_calls, save)
}
