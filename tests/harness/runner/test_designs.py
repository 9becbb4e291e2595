"""A small ticket sale under named designs, from its files to its decision record."""

import pytest

from tests.support.running import PATIENT, indoubt, url, urls

WORKLOAD = """
params.method = { column = "method" }
params.total = { column = "total" }
params.tickets.each.place = { column = "seat" }
variant.card-first.step.authorise.before = "hold"

[store.seats]
engine = "postgres"
setup = '''
CREATE TABLE section (free int); INSERT INTO section VALUES (100);
CREATE TABLE seat (place int PRIMARY KEY, sale text, sold bool DEFAULT false, holder int)
'''

[store.cards]
engine = "postgres"
setup = "CREATE TABLE payment (sale text, amount numeric, state text)"
api = { latency = "200ms" }

[[step]]
name = "hold"
store = "seats"
key = "section"
for_each = "tickets"
do = [
    "UPDATE section SET free = free - 1",
    "INSERT INTO seat VALUES (:place, :op_id, false, pg_backend_pid())",
]
undo = ["UPDATE section SET free = free + 1", "DELETE FROM seat WHERE place = :place"]
confirm = "UPDATE seat SET sold = true WHERE place = :place"

[[step]]
name = "authorise"
store = "cards"
when = { method = "card" }
do = "INSERT INTO payment VALUES (:op_id, :total, 'authorised')"
undo = "UPDATE payment SET state = 'void' WHERE sale = :op_id"
confirm = "UPDATE payment SET state = 'captured' WHERE sale = :op_id"

[[invariant]]
name = "nobody is charged without a seat"
each.cards = "SELECT sale FROM payment WHERE state <> 'void'"
is_in.seats = "SELECT sale FROM seat WHERE sold"
"""
ORDER = "A{0},2026-11-13,20:00:00.0{0},{1},$95.00,{0}\nA{0},,,,,1{0}\n"  # of two seats
METHODS = ["card"] * 3 + ["invoice"] + ["card"] * 4
LOG = "order,day,time,method,total,seat\n" + "".join(map(ORDER.format, range(8), METHODS))
HEAD = """
workload = "w.toml"
load.replay = { file = "log.csv", time = ["day", "time"], group_by = "order" }
"""


@pytest.fixture
def sale(tmp_path, servers):
    def sale(text):
        for name, content in {"w.toml": WORKLOAD, "log.csv": LOG, "s.toml": HEAD + text}.items():
            (tmp_path / name).write_text(content)
        env = urls(servers) | {"INDOUBT_SERVER_CARDS_API_DB_URL": url(servers["log"])}
        return indoubt("run", tmp_path / "s.toml", out=tmp_path / "run", env=env, sets=PATIENT, checked=True)

    return sale


def calls_before_locking(history):
    """For each operation that made a call, whether its answer came before the first step."""
    events = history.events[history.events["point"].isin(["before-step", "after-call"])].sort_values("t_s")
    stories = [list(own["point"]) for _, own in events.groupby("op_id", observed=True)]
    return [story[0] == "after-call" for story in stories if "after-call" in story]


def test_each_design_has_its_own_verdict_and_only_card_last_locks_through_its_call(sale):
    done = sale("""
        design."2PC, card last".protocol = "2pc"
        design."2PC, card first" = { protocol = "2pc", variant = "card-first" }
        design.saga.protocol = "saga"
    """)

    found = {trial["design"]: (trial["verdict"], trial["applied"]) for trial in done.trials}
    designs = ["2PC, card last", "2PC, card first", "saga"]
    assert found == dict.fromkeys(designs, ("consistent", 8)), done.output
    last, first, _ = done.histories
    assert (calls_before_locking(last), calls_before_locking(first)) == ([False] * 7, [True] * 7)
    assert done.trials[0]["locked_ms"]["p50"] >= 200
    assert sorted(first.trial.kinds[kind].when for kind in first.clients["kind"]) == [
        "unless method is card",
        *["when method is card"] * 7,
    ]


def test_the_record_names_an_order_that_was_charged_after_its_hold_expired(sale):
    # So that no clock decides, a hold lasts as long as the connection that made it.
    done = sale("""
        protocols = ["saga-direct"]
        fault = [{ kind = "kill", target = "coordinator", point = "half-done", for = "50ms" }]
        step.hold.confirm = '''
        UPDATE seat SET sold = true WHERE place = :place AND holder IN (SELECT pid FROM pg_stat_activity)'''
    """)

    assert (done.status, done.verdicts) == (1, {"saga-direct": "violated"}), done.output
    (history,) = done.histories
    (invariant,), (fault,) = history.trial.evidence.invariants, history.trial.faults
    charged = [row.op_id for row in invariant.rows]
    assert fault.op_id in charged and invariant.amount == len(charged)
    assert charged[0] in (done.folder / "decision.md").read_text()
