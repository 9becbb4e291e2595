import pytest
import tomli_w

from harness.scenario.file import load_scenario
from harness.scenario.setting import setting_document
from harness.systems.table import CATALOG
from workloads.errors import InputError
from workloads.loader import load_workload
from workloads.schedule import Draw

WORKLOAD = """
store.cache = { engine = "Redis" }
store.ledger = { engine = "mysql" }
params = { account = { uniform = [1, 9] }, amount = { choice = [5] } }
step = [
    { name = "spend", store = "cache", do = "redis.call('INCR', 'a' .. params.account)", undo = [] },
    { name = "settle", store = "ledger", do = "SELECT 1" },
]
invariant = [{ name = "none", empty.cache = "return {}" }]
"""
MODULE = """
raise SystemExit("loading a workload must not run this")
async def spend(redis, params): ...
def plain(redis, params): ...
"""


@pytest.fixture
def load(tmp_path):
    (tmp_path / "w.toml").write_text(WORKLOAD)
    (tmp_path / "Steps.py").write_text(MODULE, encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "broken.py").write_text("\ndef (")
    return lambda overrides: load_workload("w.toml", base=tmp_path, overrides=overrides)


def test_a_script_draws_the_parameters_that_it_reads_and_returns_names_to_later_steps(load):
    script = (
        "-- params.nothing\nreturn { Left = redis.call('GET', 'params.x' .. [[KEYS]] .. params.account) }"
    )
    workload = load({"step.spend.do": script, "step.settle.do": "SELECT :left"})
    assert set(Draw(workload, 1, "t").at(0)[1]) == {"account", "op_id"}
    assert not workload.kinds[0].transaction.steps[0].do.program.writes
    assert load({}).kinds[0].transaction.steps[0].do.program.writes


def test_a_function_is_not_run_by_loading_and_its_text_is_saved_with_the_workload(load, tmp_path):
    workload = load({"step.spend.do": "Steps:spend"})
    (tmp_path / "Steps.py").unlink()
    (tmp_path / "saved.toml").write_text(tomli_w.dumps(workload.document))
    assert load_workload("saved.toml", base=tmp_path).kinds == workload.kinds


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("step.spend.do", "return params.acount", 'did you mean "account"'),
        ("step.spend.do", "redis.call('GET', KEYS[1])", "there is no KEYS"),
        ("step.spend.do", 'redis.call("dbsize")', "DBSIZE is not among the commands"),
        ("step.spend.do", ["return 1", "return 2"], "must be one Lua script"),
        ("step.spend.rows", 1, "call refuse"),
        ("step.spend.do", "missing:spend", "missing.py: cannot be read"),
        ("step.spend.do", "Steps:spnd", 'did you mean "spend"'),
        ("step.spend.do", "Steps:plain", "async def"),
        ("step.spend.do", "broken:spend", "broken.py is not valid Python.*line 2"),
        ("step.settle.do", "Steps:spend", "only a step on Redis"),
        ("step.settle.do", "SELECT :left", "unknown parameter"),
        ("invariant.none.empty", {"cache": "redis.call('DEL', 'a')"}, "must only read"),
    ],
)
def test_a_mistake_in_a_workload_names_its_key(load, key, value, cause):
    with pytest.raises(InputError, match=f"w.toml: {key}.*{cause}"):
        load({key: value})


@pytest.mark.parametrize(
    ("scenario", "change", "cause"),
    [
        ("steady", "lock.ttl=1s", "lock.key: is missing"),
        ("steady", "lock.key={sorce}", 'did you mean "source"'),
        ("redis-durability", "lock.key={refuse}", 'the transaction "earn" does not use refuse'),
        ("lock-expiry", "lock.kind=fifo", "unknown kind"),
        ("redis-durability", "redis.appendfsync=sometimes", "always, everysec, no, off"),
        ("coordinator-pause", "fault.target=redis", "no store on redis"),
    ],
)
def test_a_mistake_in_a_scenario_names_its_key(scenario, change, cause):
    with pytest.raises(InputError, match=cause):
        load_scenario(scenario, catalog=CATALOG, sets=[change])


def test_a_trials_lock_and_durability_are_saved_with_it(tmp_path):
    sets = ["redis.appendfsync=everysec", "lock.kind=Fair"]
    setting = load_scenario("lock-expiry", catalog=CATALOG, sets=sets).plans[-1].setting
    (tmp_path / "w.toml").write_text(tomli_w.dumps(setting.workload.document))
    (tmp_path / "s.toml").write_text(tomli_w.dumps(setting_document(setting, "saga", workload="w.toml")))
    again = load_scenario(str(tmp_path / "s.toml"), catalog=CATALOG).plans[0].setting
    assert (again.lock, again.appendfsync) == (setting.lock, "everysec")
    assert (again.lock.kind, again.lock.fencing) == ("fair", True)
