"""The keys that describe an unchanged application."""

import tomllib

import pytest
import tomli_w

from harness.service.checks import check_service
from harness.systems.needs import check_has_steps
from workloads.errors import InputError

SHOP = """
store.db.engine = "postgres"

[system.shop]
start = "true"
env = { http_proxy = "a", HTTP_PROXY = "b", Port = "${INDOUBT_PORT}", DEBUG = true }
"""
BUY = """
[[system.shop.operation]]
name = "buy"
given = [{ post = "/login", form = { userName = "x" }, as = "me" }]
request = { put = "/carts/${me.id}", json = { lineItems = [{ bookId = 1 }] } }
"""


def service_of(scenario):
    (plan,) = scenario.plans
    return plan.setting.services["shop"]


def test_it_needs_no_workload_and_its_names_keep_their_letter_case(scenario_of):
    sets = ["system.shop.env.myFlaw=split", "System.Shop.Env={ Two = 2 }", "store.db.port=5555"]
    scenario = scenario_of(SHOP + BUY, *sets)
    service = service_of(scenario)
    assert list(service.env) == ["http_proxy", "HTTP_PROXY", "Port", "DEBUG", "myFlaw", "Two"]
    assert (service.env["DEBUG"], service.env["Two"]) == ("true", "2")
    (buy,) = service.operations
    assert (buy.given[0].form, buy.request.json) == ({"userName": "x"}, {"lineItems": [{"bookId": 1}]})
    assert scenario.plans[0].setting.workload.stores["db"].port == 5555
    check_service("shop", scenario.plans[0].setting, "s.toml")


def test_a_saved_scenario_gives_the_same_service(scenario_of):
    scenario = scenario_of(SHOP + 'ready = "/up"\nport = 8000\nprepare = "true"\nignore = "a.b"\n' + BUY)
    saved = tomli_w.dumps(dict(scenario.document))
    assert "workload" not in tomllib.loads(saved)
    assert service_of(scenario_of(saved)) == service_of(scenario)


@pytest.mark.parametrize(
    ("keys", "listens", "ready"),
    [
        (BUY, True, ""),
        ('ready = "/up"\n' + BUY, True, "/up"),
        ('operation = [{ name = "buy", request.run = "true" }]', False, ""),
    ],
)
def test_it_is_ready_once_its_port_is_open_unless_it_has_a_path_or_serves_nothing(
    scenario_of, keys, listens, ready
):
    assert service_of(scenario_of(SHOP + keys)).programs["coordinator"][1:] == (listens, ready)


def request(text):
    return f'operation = [{{ name = "buy", request = {{ {text} }} }}]'


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        ("", "system.shop.operation: is missing"),
        ('operation = [{ name = "buy" }]', "operation.buy.request: is missing"),
        (request('post = "/a", get = "/a"'), "operation.buy.request: needs exactly one of"),
        (request('post = "http://example.org/a"'), "request.post: must be a path that begins with /"),
        (request('post = "/a", json = 1, form = {}'), "request.form: give json or form, not both"),
        (request('post = "/a", jsn = 1'), 'request.jsn: unknown key "jsn"; did you mean "json"?'),
        (request('post = "/${cart.id}"'), 'request: ${cart.id}: unknown variable "cart"'),
        (request('post = "/", headers.A = "${NOT_SET_HERE}"'), "buy: the variable NOT_SET_HERE is not set"),
        (request('run = "no-such-program"'), 'operation.buy: no program named "no-such-program"'),
        ('prepare = ["python", "shop.py"]\n' + BUY, "prepare: is a list of commands"),
        ('prepare = "true ${INDOUBT_STORE_BD_URL}"\n' + BUY, 'did you mean "INDOUBT_STORE_DB_URL"?'),
        ('ready = "health"\n' + BUY, "system.shop.ready: must be a path"),
        ("port = 70000\n" + BUY, "system.shop.port: must be a whole number from 1 to 65,535"),
        (BUY + "[params]\nn = { uniform = [1, 2] }", "changes a workload, and this scenario has none"),
        (BUY + "[store.other]\nport = 1", "store.other.engine: is missing"),
    ],
)
def test_a_mistake_is_named_by_file_key_and_cause(scenario_of, keys, error):
    def check():
        scenario = scenario_of(SHOP + keys)
        check_service("shop", scenario.plans[0].setting, scenario.source)

    with pytest.raises(InputError, match=r"s\.toml: ") as raised:
        check()
    assert error in str(raised.value)


def test_with_no_workload_there_is_no_load_and_no_built_in_protocol(scenario_of):
    check_has_steps(scenario_of(SHOP + BUY), "crash")
    with pytest.raises(InputError, match="workload: is missing, and run takes its load from one"):
        check_has_steps(scenario_of(SHOP + BUY), "run")
    with pytest.raises(InputError, match="workload: is missing, and 2pc takes its steps from one"):
        check_has_steps(scenario_of(SHOP + BUY, protocols=["2pc"]), "crash")
