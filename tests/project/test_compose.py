import json
import os
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

from harness.engines.install import install
from harness.engines.options import ServerOptions
from tests.support.servers import ROLES

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
async def compose(supervisor):
    prefix = await install("docker-compose", "5", supervisor, print)
    return next(path for path in prefix.rglob("docker-compose") if path.is_file())


@pytest.fixture(scope="module")
def config(compose):
    argv = [
        compose,
        "--env-file",
        os.devnull,
        "--file",
        ROOT / "docker-compose.yml",
        "config",
        "--format=json",
    ]
    return lambda **env: subprocess.run(argv, env=env, capture_output=True, text=True)


@pytest.fixture(scope="module")
def services(config):
    result = config(INDOUBT_PASSWORD="hunter2")
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["services"]


def test_there_is_no_default_password(config):
    result = config()
    assert result.returncode != 0
    assert "INDOUBT_PASSWORD" in result.stderr


@pytest.mark.parametrize("role", ROLES)
def test_a_service_has_the_local_servers_version_and_settings(services, role):
    service, kind = services[role], ROLES[role]
    if role == "broker":
        found = dict(line.split() for line in (ROOT / "docker/mosquitto.conf").read_text().splitlines())
        for place in ("persistence_location", "password_file", "listener"):
            del found[place]
    elif role == "redis":
        found = dict(line.split() for line in (ROOT / "docker/redis.conf").read_text().splitlines())
    else:
        found = dict(flag.removeprefix("--").split("=") for flag in service["command"][1:])
    assert found == kind.settings
    assert re.search(r":(\d+)", service["image"])[1] == kind.version
    assert [port["host_ip"] for port in service["ports"]] == ["127.0.0.1"]
    assert service["healthcheck"]["test"]
    assert "hunter2" in service["environment"].values()
    assert "hunter2" not in str([service["command"], service["healthcheck"]])


def test_the_manual_matches_the_file(services):
    manual = (ROOT / "docs/servers.md").read_text()
    urls = {role.lower(): url for role, url in re.findall(r'export INDOUBT_(\w+)_URL="(.*)"', manual)}
    commands = tomllib.loads(re.search(r"(?s)```toml\n(\[commands.*?)```", manual)[1])["commands"]
    assert set(urls) == set(services) == set(ROLES)
    for role, service in services.items():
        assert ServerOptions(urls).address(role, ROLES[role]).port == int(service["ports"][0]["published"])
    assert set(commands["postgres"]) == {"kill", "stop", "start", "pause", "resume"}
    assert {argv[-1] for argv in commands["postgres"].values()} == {"postgres"}


def test_the_manuals_commands_give_the_same_password_in_each_new_shell(compose, tmp_path):
    shutil.copy(ROOT / "docker-compose.yml", tmp_path)
    section = (ROOT / "docs/servers.md").read_text().partition("## Docker Compose")[2]
    stand_ins = f'docker() {{ "{compose}" config; }}\nindoubt() {{ echo "$INDOUBT_MYSQL_URL"; }}\n'
    script = stand_ins + re.search(r"(?s)```sh\n(.*?)```", section)[1]
    first, second = (
        subprocess.check_output(["sh", "-ec", script], cwd=tmp_path, text=True) for _ in range(2)
    )
    assert first == second
    assert f"MYSQL_ROOT_PASSWORD: {re.search(r'mysql://root:(.{32})@', first)[1]}" in first.replace('"', "")
    assert (tmp_path / ".env").stat().st_mode & 0o077 == 0
