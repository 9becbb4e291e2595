import traceback
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coordinators.model import Address, Tls
from harness.engines.options import ServerOptions
from tests.support.servers import ROLES
from workloads.errors import InputError

PREFER = Tls("prefer")


def parse(role, url):
    return ServerOptions.from_environment({role: url}, None).address(role, ROLES[role])


@pytest.mark.parametrize(
    ("role", "url", "address"),
    [
        ("postgres", "postgresql://u:p@db", Address("db", 5432, "u", "p", "postgres", PREFER)),
        ("log", " POSTGRES://u@[::1]:7/a%20b\n", Address("::1", 7, "u", "", "a b", PREFER)),
        ("mysql", "mysql://u:a@b:c+d@db/", Address("db", 3306, "u", "a@b:c+d", tls=PREFER)),
        ("mysql", "mysql://db?ssl-mode=PREFERRED", Address("db", 3306, tls=PREFER)),
        ("mysql", "mysql://db?ssl-mode=DISABLED", Address("db", 3306)),
        ("mysql", "mysql://db?ssl_mode=VERIFY_IDENTITY", Address("db", 3306, tls=Tls("verify-full"))),
        ("log", "postgres://db/x?sslmode=require", Address("db", 5432, database="x", tls=Tls("require"))),
        ("redis", "redis://:p@cache/3", Address("cache", 6379, password="p", number=3)),
        ("redis", "rediss://cache", Address("cache", 6379, tls=Tls("verify-full"))),
        ("broker", "mqtt://hub", Address("hub", 1883)),
        ("broker", "mqtts://hub", Address("hub", 8883, tls=Tls("verify-full"))),
    ],
)
def test_urls(role, url, address):
    assert parse(role, url) == address


def test_a_server_that_cannot_be_asked_for_tls_cannot_be_left_the_choice():
    with pytest.raises(InputError, match="Redis cannot be asked"):
        parse("redis", "redis://cache?sslmode=prefer")


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0")))
def test_any_password_survives_percent_encoding(password):
    assert parse("mysql", f"mysql://u:{quote(password, safe='')}@db").password == password


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("u:hunter2/x@db", "percent-encode"),
        ("u:12?hunter2=x@db", "percent-encode"),
        ("u:hunter2#@db", "percent-encode"),
        ("u:[hunter2]@db", "percent-encode"),
        ("u:hunter2%ff@db", "percent-encod"),
        ("u:hunter2", "port"),
        ("u:hunter2@db:99999", "port"),
        ("u:hunter2@db:0", "port"),
        ("u:hunter2@a..b", "host"),
        ("u:hunter2@/x", "one host"),
        ("u:hunter2@a,b/x", "one host"),
        ("u:hunter2%00@db", "NUL"),
        ("db?password=hunter2", "before the host"),
        ("db?hunter2", "KEY=VALUE"),
        ("u:hunter2@db?sslmod=require", "'sslmod'; did you mean sslmode"),
        ("u:hunter2@db?sslmode=allow", "must be disable, prefer, require"),
        ("u:hunter2@db?sslmode=require&ssl-mode=disabled", "twice"),
        ("u:hunter2@db?sslmode=require&sslrootcert=absent.pem", "cannot read .*absent.pem"),
        (f"u:hunter2@db?sslmode=disable&sslrootcert={quote(__file__)}", "needs TLS"),
        (f"u:hunter2@db?sslrootcert={quote(__file__)}", "not usable PEM"),
        (f"u:hunter2@db?sslmode=verify-ca&sslrootcert={quote(__file__)}", "not usable PEM"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(rest, cause):
    with pytest.raises(InputError, match=f"^--postgres: .*{cause}") as error:
        parse("postgres", f"postgresql://{rest}")
    assert "hunter2" not in "".join(traceback.format_exception(error.value))


def test_the_command_line_comes_before_the_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("INDOUBT_MYSQL_URL", "mysql://u:hunter2@environment")
    monkeypatch.setenv("INDOUBT_LOG_URL", "postgres://environment")
    monkeypatch.setenv("INDOUBT_BROKER_URL", "")
    monkeypatch.setenv("INDOUBT_BINARIES", str(tmp_path))
    options = ServerOptions.from_environment({"log": "postgres://flag", "mysql": None}, None)
    assert {role: options.address(role, ROLES[role]).host for role in options.urls} == {
        "mysql": "environment",
        "log": "flag",
    }
    assert options.binaries == tmp_path
    assert "hunter2" not in repr(options)
    with pytest.raises(InputError, match=r"--binaries: .*absent is not a folder"):
        ServerOptions.from_environment({}, tmp_path / "absent")
    monkeypatch.setenv("INDOUBT_MYSQL_URL", "postgres://db")
    with pytest.raises(InputError, match=r"^INDOUBT_MYSQL_URL: the URL must start with mysql://"):
        ServerOptions.from_environment({}, None)
