"""`indoubt init`."""

import shlex
from pathlib import Path

from workloads.errors import InputError
from workloads.reading import find, unknown

STARTER = Path(__file__).parent / "starter"
EXAMPLES = {
    "booking": {"workload.toml": STARTER / "workload.toml", "scenario.toml": STARTER / "scenario.toml"},
    "checkout": {
        name: STARTER / "checkout" / name for name in ("workload.toml", "scenario.toml", "orders.csv")
    },
    "app": {"scenario.toml": STARTER / "app/scenario.toml"},
}
_ABOUT = {
    "workload.toml": "your transaction",
    "scenario.toml": "what to compare",
    "orders.csv": "an order log",
}


def init(folder: Path, example: str = "booking") -> int:
    if not (name := find(example, EXAMPLES)):
        raise InputError(f"--example: {unknown('example', example, EXAMPLES)}")
    sources = {folder / file: source for file, source in EXAMPLES[name].items()}
    try:
        for path in sources:
            if path.exists() or path.is_symlink():
                raise InputError(f"{path} exists and is never overwritten; name another folder: init DIR")
        folder.mkdir(parents=True, exist_ok=True)
        for path, source in sources.items():
            with path.open("xb") as file:
                file.write(source.read_bytes())
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    scenario = shlex.quote(str(folder / "scenario.toml"))
    if name == "app":
        print(
            f"Wrote {scenario}. Put your application's commands and requests in it, and then:\n"
            f"  indoubt doctor {scenario}\n"
            f"  indoubt crash {scenario}"
        )
        return 0
    *others, last = (f"{shlex.quote(str(path))} ({_ABOUT[path.name]})" for path in sources)
    print(
        f"Wrote {', '.join(others)} and {last}. They run as they are:\n"
        f"  indoubt doctor {scenario}\n"
        f"  indoubt run {scenario}"
    )
    if name == "booking":
        print("For four designs of a checkout, with an order log: indoubt init DIR --example checkout")
        print("To crash an application that you have: indoubt init DIR --example app")
    return 0
