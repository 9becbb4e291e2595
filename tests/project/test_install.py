"""Installs the product as an ordinary user, outside the checkout. Only the dependencies are reused."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from harness.engines.install import cache_folder
from tests.support.running import Finished

pytestmark = pytest.mark.needs("git")

ROOT = Path(__file__).parents[2]
PACKAGES = ("coordinators", "workloads", "harness")
USER = "nobody" if os.geteuid() == 0 else None
VERSION = sysconfig.get_python_version()
PIP = "--quiet --no-deps --no-index --no-build-isolation"
OWN_FOLDER = """
import asyncio
from harness.processes.supervisor import Supervisor
async def main():
    async with Supervisor() as supervisor:
        assert supervisor.folder.stat().st_mode & 0o777 == 0o700
    assert not supervisor.folder.exists()
asyncio.run(main())
"""


def reachable(path):
    return not USER or all(part.stat().st_mode & 0o001 for part in (path.resolve(), *path.resolve().parents))


def shell(home, script, **env):
    done = subprocess.run(
        ["sh", "-ec", script],
        cwd=home,
        env={"HOME": str(home), "PATH": os.defpath, **env},
        **({"user": USER, "group": "nogroup", "extra_groups": []} if USER else {}),
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    assert done.returncode == 0, done.stdout


@pytest.fixture
def home(servers):
    """`servers` has downloaded the programs, into a cache that the user can only read."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        home, libraries = Path(folder), Path(pytest.__file__).parents[1]
        for name in PACKAGES:
            shutil.copytree(ROOT / name, home / "source" / name, ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("pyproject.toml", "README.md"):
            shutil.copy(ROOT / name, home / "source")
        if USER:
            subprocess.run(["chown", "-R", USER, home], check=True)
        if not reachable(libraries):
            libraries = shutil.copytree(libraries, home / "libraries")
        (home / "libraries.pth").write_text(f"{libraries}\n")
        identity = "-c user.name=test -c user.email=test@localhost"
        shell(home, f"cd source; git init -q; git add .; git {identity} commit -qm source")
        yield home


def files(folder):
    found = (path for name in PACKAGES for path in (folder / name).rglob("*") if path.is_file())
    return {path.relative_to(folder) for path in found if path.suffix != ".pyc"}


def test_a_wheel_from_git_inits_and_runs_on_servers_of_its_own(home):
    python = sys.executable if reachable(Path(sys.executable)) else f"/usr/bin/python{VERSION}"
    site = home / f"venv/lib/python{VERSION}/site-packages"
    script = f"""
        "{python}" -m venv --without-pip venv; . venv/bin/activate; cp libraries.pth "{site}"
        python -m pip wheel {PIP} "git+file://$HOME/source"
        python -m pip install {PIP} --no-compile indoubt-*.whl
        mkdir work; cd work
        python -c '{OWN_FOLDER}'
        indoubt init
        indoubt run scenario.toml --out run --set load.duration=500ms --set load.warmup=0 \\
            --set load.rate=15 --set fault.at=0 --set fault.for=100ms
    """
    shell(home, script, INDOUBT_CACHE=str(cache_folder()))
    assert files(site) == files(home / "source")
    run = Finished(0, "", home / "work/run")
    assert run.verdicts == {"2pc": "consistent", "saga": "consistent"}
    assert (run.folder / "report.html").stat().st_uid != 0
