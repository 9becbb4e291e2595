"""`indoubt init`."""

import shlex
from pathlib import Path

from workloads.errors import InputError

STARTER = Path(__file__).parent / "starter"
NAMES = ("workload.toml", "scenario.toml")


def init(folder: Path) -> int:
    paths = [folder / name for name in NAMES]
    try:
        for path in paths:
            if path.exists() or path.is_symlink():
                raise InputError(f"{path} exists and is never overwritten; name another folder: init DIR")
        folder.mkdir(parents=True, exist_ok=True)
        for path in paths:
            with path.open("xb") as file:
                file.write((STARTER / path.name).read_bytes())
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    workload, scenario = (shlex.quote(str(path)) for path in paths)
    print(
        f"Wrote {workload} (your transaction) and {scenario} (what to compare). They run as they are:\n"
        f"  indoubt doctor {scenario}\n"
        f"  indoubt run {scenario}"
    )
    return 0
