"""The routes of an http store."""

import pytest
import tomli_w

from workloads.errors import InputError
from workloads.routes import Route

SHOP = """
store.db.engine = "postgres"
store.pay.engine = "http"
system.shop = { start = "true", operation = [{ name = "buy", request.post = "/" }] }
"""


def routes_of(scenario):
    return scenario.plans[0].setting.workload.outside["pay"].routes


@pytest.mark.parametrize(
    ("keys", "sets"),
    [
        (
            'store.pay.route = [{ POST = "/P/{ID}", json = { payId = "${ID}", A = [{ a = 1, A = 2 }] } }]',
            [],
        ),
        ('[[store.pay.route]]\npost = "/P/{ID}"\nJSON.payId = "${ID}"\nJSON.A = [{ a = 1, A = 2 }]', []),
        (
            "",
            ['store.pay.route=[{ post = "/P/{ID}", json = { payId = "${ID}", A = [{ a = 1, A = 2 }] } }]'],
        ),
    ],
)
def test_names_keep_their_letter_case_and_are_saved(scenario_of, keys, sets):
    scenario = scenario_of(SHOP + keys, *sets)
    expected = (Route("POST", "/P/{ID}", 200, {"payId": "${ID}", "A": [{"a": 1, "A": 2}]}),)
    assert routes_of(scenario) == routes_of(scenario_of(tomli_w.dumps(dict(scenario.document)))) == expected


@pytest.mark.parametrize(
    ("route", "error"),
    [
        ('{ post = "/a" }', "route: is a list, so it needs brackets"),
        ("[{ status = 200 }]", "route.1: needs exactly one of get, post"),
        ('[{ post = "/a", statsu = 200 }]', 'route.1.statsu: unknown key "statsu"; did you mean "status"'),
        ('[{ post = "/a", status = 99 }]', "route.1.status: must be a whole number from 200 to 599"),
        ('[{ post = "https://u:hush@example.com/a" }]', "route.1.post: must be a path that begins with /"),
        ('[{ post = "/a?key=hush" }]', "route.1.post: a route takes its path with any query"),
        ('[{ post = "/a/:id" }]', "route.1.post: a part that varies is written as in"),
        ('[{ post = "/a/*" }]', "route.1.post: a part that varies is written as in"),
        ('[{ post = "/a/${id}" }]', "route.1.post: a part that varies is written as in"),
        ('[{ post = "/{a}/{a}" }]', "route.1.post: each part that varies needs a name of its own"),
        ('[{ post = "/{a}" }, { post = "/{b}" }]', 'route.2: takes the same calls as "POST /{a}"'),
        (
            '[{ post = "/a", json.id = "${uniqe}" }]',
            'route.1.json: ${uniqe}: unknown variable "uniqe"; did you',
        ),
        ("""[{ post = "/a", json = '{"id": 1}' }]""", "route.1.json: is in quotes; write it as a table"),
    ],
)
def test_a_wrong_route_is_refused_with_its_file_key_and_cause(scenario_of, route, error):
    with pytest.raises(InputError) as refused:
        scenario_of(f"{SHOP}store.pay.route = {route}")
    assert f"s.toml: store.pay.{error}" in str(refused.value)
    assert "hush" not in str(refused.value)
