"""Find a server's programs: in the user's folder, or in the cache, which is filled once from conda-forge."""

import asyncio
import fcntl
import os
import shutil
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import platformdirs

from harness.engines.engine import Engine
from harness.engines.options import ServerOptions
from harness.errors import RunError
from harness.processes.logs import tail
from harness.processes.supervisor import Supervisor
from workloads.errors import InputError

CHANNEL = "conda-forge"
# The servers cannot run as root, nor reach root's home. Only root can write here.
ROOT_CACHE = Path("/var/cache/indoubt")
INSTALL_TIMEOUT_S = 1800.0


async def find_programs(
    engine: Engine, options: ServerOptions, supervisor: Supervisor, say: Callable[[str], None]
) -> dict[str, Path]:
    if folder := options.binaries:
        missing = InputError(
            f"--binaries: {engine.title} needs {' and '.join(engine.programs)}, executable,"
            f" in {folder} or in its bin or sbin"
        )
        return _look(engine.programs, _search_path(folder, engine), missing)
    if sys.platform == "darwin" and engine.homebrew:
        return _look(
            engine.programs,
            None,
            RunError(f"{engine.title} is not on PATH: run `brew install {engine.homebrew}`"),
        )
    prefix = await install(engine.package, options.versions.get(engine.name, engine.version), supervisor, say)
    return _look(
        engine.programs,
        _search_path(prefix, engine),
        RunError(f"{prefix} is damaged: remove it and run again"),
    )


async def install(package: str, version: str, supervisor: Supervisor, say: Callable[[str], None]) -> Path:
    """The folder that holds a conda-forge package and all that it needs."""
    prefix = cache_folder() / f"{package}-{version}"
    whole = prefix / "indoubt-installed"
    log = supervisor.folder / f"install-{prefix.name}.log"
    try:
        if whole.exists():
            return prefix
        _make_reachable(prefix.parent)
        async with asyncio.timeout(INSTALL_TIMEOUT_S), _locked(prefix.parent / f"{prefix.name}.lock"):
            if whole.exists():
                return prefix
            say(f"Installing {package} {version} from {CHANNEL} into {prefix.parent} (once)")
            # Packages record their own path, so they cannot be put elsewhere first and then moved.
            shutil.rmtree(prefix, ignore_errors=True)
            if await _download(f"{package} {version}.*", prefix, supervisor, log):
                whole.touch()
                return prefix
        reason = tail(log)
    except TimeoutError:
        reason = f"\nIt took more than {INSTALL_TIMEOUT_S:g} s."
    except OSError as error:
        reason = f"\n{error}; INDOUBT_CACHE can name another folder."
    raise RunError(
        f"could not download and install {package} {version} from {CHANNEL}. Check the network and run again,"
        f" or give a folder of your own server programs with --binaries DIR.{reason}"
    )


def cache_folder() -> Path:
    if chosen := os.environ.get("INDOUBT_CACHE"):
        return Path(chosen).absolute()
    return ROOT_CACHE if os.geteuid() == 0 else platformdirs.user_cache_path("indoubt")


async def _download(spec: str, prefix: Path, supervisor: Supervisor, log: Path) -> bool:
    # In a process of its own, since the installer's threads cannot be interrupted.
    argv = [sys.executable, "-P", "-m", "harness.engines.download", CHANNEL, spec, str(prefix)]
    process = await supervisor.spawn(argv, log=log)
    try:
        return await process.wait() == 0
    finally:
        await process.kill()


@asynccontextmanager
async def _locked(path: Path) -> AsyncIterator[None]:
    with path.open("a") as file:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            await asyncio.sleep(0.1)
        yield


def _make_reachable(folder: Path) -> None:
    """Whatever the umask: the servers may run as another user."""
    for step in (*reversed(folder.parents), folder):
        if not step.exists():
            step.mkdir(exist_ok=True)
            step.chmod(0o755)


def _search_path(folder: Path, engine: Engine) -> str:
    return os.pathsep.join(
        str(folder.absolute() / part) for part in (engine.program_folder, "", "bin", "sbin")
    )


def _look(programs: Sequence[str], path: str | None, missing: Exception) -> dict[str, Path]:
    found = {name: Path(place) for name in programs if (place := shutil.which(name, path=path))}
    if len(found) < len(programs):
        raise missing
    return found
