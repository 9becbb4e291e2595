"""Installs the product as an ordinary user, outside the checkout. Only the dependencies are reused."""

import asyncio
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
SOURCES = {
    "wheel": f"python -m pip wheel {PIP} ../source && python -m pip install {PIP} indoubt-*.whl",
    "git": f'python -m pip install {PIP} "git+file://$HOME/source"',
}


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


@pytest.fixture(scope="module")
def home():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        home, libraries = Path(folder), Path(sysconfig.get_path("purelib"))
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


@pytest.mark.parametrize("source", SOURCES)
async def test_init_and_run_work(home, new, source):
    python = sys.executable if reachable(Path(sys.executable)) else f"/usr/bin/python{VERSION}"
    site = home / source / f"venv/lib/python{VERSION}/site-packages"
    # One of the two also starts its own servers, from the programs that are already downloaded.
    env = {"INDOUBT_CACHE": str(cache_folder())} if source == "wheel" else new.env
    script = f"""
        mkdir {source}; cd {source}
        "{python}" -m venv --without-pip venv; . venv/bin/activate; cp ../libraries.pth "{site}"
        {SOURCES[source]}
        mkdir work; cd work
        indoubt init
        indoubt run scenario.toml --out run --set load.duration=3s --set load.warmup=0 \\
            --set load.rate=15 --set fault.at=200ms --set fault.for=200ms
    """
    await asyncio.to_thread(shell, home, script, **env)
    assert files(site) == files(home / "source")
    run = Finished(0, "", home / source / "work/run")
    assert run.verdicts == {"2pc": "consistent", "saga": "consistent"}
    assert (run.folder / "report.html").stat().st_uid != 0
