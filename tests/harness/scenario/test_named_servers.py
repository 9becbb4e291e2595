import re

import pytest
import tomli_w

from harness.scenario.model import NamedServer
from harness.scenario.setting import flat_settings, setting_document
from workloads.errors import InputError

FILE = """
workload = "transfer"
commands.east-db.kill = "true"

[server.East-DB]
engine = "Postgres"
stores = "EAST"
rtt = "2ms"

[server.log]
rtt = 0

[[fault]]
kind = "heuristic"
target = "east-db"
at = "1s"
"""


def test_a_store_lives_on_the_server_that_claims_it(scenario_of):
    setting = scenario_of(FILE).plans[0].setting
    assert setting.servers == {
        "east-db": NamedServer("postgres", ("east",), 0.002),
        "log": NamedServer("postgres", (), 0),
    }
    assert [setting.server_of(store) for store in ("east", "west")] == ["east-db", "mysql"]
    assert (setting.faults[0].target, setting.commands) == ("east-db", {"east-db": {"kill": ("true",)}})


def test_servers_are_written_again(scenario_of):
    setting = scenario_of(FILE).plans[0].setting
    again = scenario_of(tomli_w.dumps(setting_document(setting, "2pc", workload="transfer")))
    assert again.plans[0].setting == setting
    plain = scenario_of('workload = "transfer"').plans[0].setting
    assert not [key for key in flat_settings(plain) if key.startswith("server")]


def test_a_sweep_a_case_and_the_command_line_reach_a_server(scenario_of):
    def rtts(*arguments):
        return [plan.setting.servers["east-db"].rtt_s for plan in scenario_of(*arguments).plans[::2]]

    assert rtts(FILE + '[sweep]\n"server.east-db.rtt" = [0, "5ms"]') == [0, 0.005]
    assert rtts(FILE + '[[case]]\nname = "far"\nserver.east-db.rtt = "9ms"') == [0.009]
    assert rtts(FILE, "server.east-db.rtt=7ms") == [0.007]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("server.east-db.stores=eats", 'server.east-db.stores: unknown store "eats"; did you mean "east"?'),
        ("server.east-db.stores=west", '"west" is a mysql store, and this server is postgres'),
        ("server.east-db.stores=[]", "stores: needs at least one of the workload's: east, west"),
        ('server.b={engine="postgres", stores=["east"]}', '"east" is already on "east-db"'),
        ("server.b.stores=west", "server.b.engine: is missing"),
        ("server.log.engine=mysql", "must be postgres for the default server log"),
        ("server.log.stores=east", "no store can live on the log server"),
        ("server.postgres.rtt=1ms", "server.postgres: no store of the workload lives on this server"),
        ("server.client.engine=mysql", "kept for other fault targets"),
        ("server.service:west.engine=mysql", "kept for other fault targets"),
        ("server.a/b.engine=mysql", "a server's name has at most 40 ASCII letters"),
        ("server.east_db.engine=mysql", 'would share INDOUBT_SERVER_EAST_DB_URL with "east-db"'),
        ("server.engine=mysql", "write it under [server.NAME]"),
        ("server.east-db.replica.mode=quick", "server.east-db.replica.mode"),
        ("server.broker.replica.mode=sync", "server.broker.replica: only PostgreSQL and MySQL"),
        ("server={" + ",".join(f"s{n}.rtt=0" for n in range(16)) + "}", "the limit is 16"),
        ("commands.east-bd.kill=x", 'did you mean "east-db"?'),
        ("fault.target=postgres", "no store of the workload is on a server named postgres"),
    ],
)
def test_a_bad_server_is_refused(scenario_of, change, message):
    with pytest.raises(InputError, match=re.escape(message)):
        scenario_of(FILE, change)
