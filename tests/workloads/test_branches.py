"""`when` gives each operation the kind that has just the steps which it is to run."""

import re
from collections import Counter
from dataclasses import replace

import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

from workloads.errors import InputError
from workloads.loader import load_workload
from workloads.replay.loader import columns_of, load_recording, with_recording
from workloads.schedule import Draw, arrivals

HEAD = """
store.s.engine = "postgres"
params.method = { choice = ["card", "Gift", "cash"] }
params.total = { uniform = [0, 5], decimals = 1 }
params.id = { uuid = true }
"""
CHECKOUT = f"""{HEAD}
[[step]]
name = "order"
store = "s"
do = "SELECT 1"
undo = []

[[step]]
name = "screen"
store = "s"
when = {{ method = "card", total = {{ over = 2.5 }} }}
do = "SELECT 1 AS score"
undo = []

[[step]]
name = "charge"
store = "s"
when = {{ method = "card" }}
do = "SELECT 1"

[[step]]
name = "redeem"
store = "s"
when = {{ method = ["gift", "voucher"] }}
do = "SELECT 2"
rows = 1
"""
RECORDED = CHECKOUT.replace('{ choice = ["card", "Gift", "cash"] }', '{ column = "method" }').replace(
    "{ uniform = [0, 5], decimals = 1 }", '{ column = "total" }'
)


def steps(kind):
    return " ".join(step.name for step in kind.transaction.all_steps)


def drawn(workload, count=300):
    draw = Draw(workload, 1, "t")
    kinds = {kind.transaction.index: kind for kind in workload.kinds}
    return [(kinds[kind], params) for kind, params in map(draw.at, range(count))]


@pytest.fixture
def recorded(workload_of, tmp_path):
    def load(rows, text=RECORDED):
        lines = (f"10:00:0{n},{row}\n" for n, row in enumerate(rows.split()))
        (tmp_path / "log.csv").write_text("at,method,total\n" + "".join(lines))
        workload = workload_of(text)
        return with_recording(workload, load_recording(tmp_path / "log.csv", ("at",), columns_of(workload)))

    return load


def test_each_combination_of_steps_is_a_kind_with_its_own_pivot_and_witnesses(workload_of):
    kinds = workload_of(CHECKOUT).kinds
    assert [(steps(kind), kind.when.text) for kind in kinds] == [
        ("order screen charge", "when method is card and total is over 2.5"),
        ("order charge", "when method is card, unless total is over 2.5"),
        ("order redeem", "when method is gift or voucher"),
        ("order", "unless method is card, or method is gift or voucher"),
    ]
    assert kinds[2].transaction.steps[1].do.witness.texts[1] == ", 2, 1, 'do')"


def _holds(when, params):
    def meets(value, wanted):
        if isinstance(wanted, dict):
            return wanted.get("over", -9) < float(value) < wanted.get("under", 9)
        return str(value).lower() in wanted

    return all(meets(params[name], wanted) for name, wanted in when.items())


WHEN = st.fixed_dictionaries(
    {},
    optional={
        "method": st.lists(st.sampled_from(["card", "gift", "cash"]), min_size=1, max_size=2),
        "total": st.dictionaries(
            st.sampled_from(["over", "under"]), st.sampled_from([0, 2.5, 5]), min_size=1, max_size=1
        ),
    },
)


@settings(max_examples=25)
@given(st.lists(WHEN, max_size=4))
def test_an_operation_runs_exactly_the_steps_whose_conditions_it_meets(tmp_path_factory, whens):
    whens = {f"s{n}": when for n, when in enumerate([{}, *whens])}
    tables = [
        {"name": name, "store": "s", "do": "SELECT :method, :total", "undo": [], **({"when": w} if w else {})}
        for name, w in whens.items()
    ]
    folder = tmp_path_factory.mktemp("when")
    (folder / "w.toml").write_text(HEAD + tomli_w.dumps({"step": tables}))
    for kind, params in drawn(load_workload("w.toml", base=folder), 100):
        assert steps(kind).split() == [name for name, when in whens.items() if _holds(when, params)]


def test_transactions_whose_conditions_hold_share_an_operation_by_weight(workload_of):
    step = 'step = [{ name = "a", store = "s", do = "SELECT 1" }]'
    workload = workload_of(f"""{HEAD}
        transaction = [
            {{ name = "refund", weight = 3, when.method = "cash", {step} }},
            {{ name = "sale", {step} }},
            {{ name = "local", bystander = true, weight = 2, {step} }},
        ]""")
    found = Counter((kind.transaction.name, params.get("method")) for kind, params in drawn(workload, 1200))
    assert found.keys() == {("refund", "cash"), ("sale", None)} and 250 < found["refund", "cash"] < 350
    assert len(list(arrivals(workload, seed=1, rate_per_s=100, seconds=1, prefix="t"))) == 150


def test_a_log_decides_which_branches_have_weight_and_changes_no_index(recorded, workload_of):
    workload = recorded("CARD,2.50 gift,9 card,")
    assert [kind.weight for kind in workload.kinds] == [0, 1, 1, 0]
    assert [steps(kind) for kind, _ in drawn(workload, 3)] == ["order charge", "order redeem", "order charge"]
    assert [kind.transaction for kind in workload_of(RECORDED).kinds] == [
        k.transaction for k in workload.kinds
    ]


def test_a_branch_that_is_drawn_alone_gets_values_that_take_it_however_rare(workload_of):
    workload = workload_of(CHECKOUT.replace("[0, 5]", "[-100000000, 2.6]"))
    for kind in workload.kinds:
        assert all(kind.when.takes(params) for _, params in drawn(replace(workload, kinds=(kind,)), 5))


def test_a_branch_that_cannot_be_compiled_matters_only_if_a_row_takes_it(recorded):
    text = RECORDED.replace('"card" }\ndo = "SELECT 1"', '"card" }\ndo = "SELECT :score"')
    assert recorded("card,3 gift,1", text).kinds
    with pytest.raises(
        InputError, match=r'charge.do: unknown parameter ":score".*unless total.*log.csv: line 3'
    ):
        recorded("card,3 card,1", text)
    with pytest.raises(InputError, match=r'log.csv: line 3, column "total": "n/a" is no number'):
        recorded("card,3 card,n/a")


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ('"card"', "step.charge.when: must be a table"),
        ("{}", "step.charge.when: needs at least one"),
        ("{ metod = 1 }", 'step.charge.when.metod: unknown parameter "metod"; did you mean "method"'),
        ("{ score = 1 }", 'unknown parameter "score"'),
        ("{ id = 1 }", "when.id: is drawn by uuid"),
        ("{ method = [] }", "when.method: must be a value, a list"),
        ("{ method = { over = 1 } }", 'over and under need numbers, and method may be "card"'),
        ('{ total = "big" }', 'when.total: is always a number, and so never "big"'),
        ("{ total = { above = 1 } }", 'when.total.above: unknown key "above"'),
        ('{ total = { over = "1" } }', "when.total.over: must be a number"),
        ("{ total = { over = 2, under = 1 } }", "no number is both over 2 and under 1"),
        ("{ total = 1 }", 'step.redeem.rows: this step follows "charge"'),
    ],
)
def test_a_bad_condition_is_refused(workload_of, new, message):
    with pytest.raises(InputError, match=f"w.toml: .*{re.escape(message)}"):
        workload_of(CHECKOUT.replace('when = { method = "card" }', f"when = {new}"))


def test_an_operation_with_no_step_to_run_and_too_many_branches_are_refused(workload_of):
    with pytest.raises(InputError, match='no transaction has a step to run where method is "cash"'):
        workload_of(CHECKOUT.replace('name = "order"', 'name = "order"\nwhen.method = "card"'))
    step = '[[step]]\nname = "s{0}"\nstore = "s"\ndo = "SELECT 1"\nwhen.p{0} = true\n'
    text = (
        HEAD + "".join(f"params.p{n}.chance = 0.5\n" for n in range(8)) + "".join(map(step.format, range(8)))
    )
    with pytest.raises(InputError, match="256 branches; the limit is 128"):
        workload_of(text)
