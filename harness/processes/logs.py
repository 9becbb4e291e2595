"""A child's log file."""

from pathlib import Path

TAIL_BYTES = 4000
TAIL_LINES = 15


def tail(log: Path) -> str:
    """The last lines of a log, ready to end an error with."""
    if not log.exists():
        return ""
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - TAIL_BYTES))
        lines = file.read().decode(errors="replace").splitlines()[-TAIL_LINES:]
    return "".join([f"\n{log.name} ends:", *(f"\n  {line}" for line in lines)]) if lines else ""
