"""`indoubt compare`. It needs no server, and writes nothing."""

import math
from pathlib import Path

from harness.analysis.comparing import gate
from harness.analysis.comparing.side import read_side
from harness.report.compare import nothing_shared, text
from workloads.errors import InputError

_MEANT_AS_PERCENT = 5  # "20" would let through a figure that is 21 times what it was


def compare(base: Path, new: Path, written: str) -> int:
    tolerance = _tolerance(written)
    try:
        found = gate.compare(read_side(base), read_side(new), tolerance)
    except gate.NothingSharedError as error:
        raise InputError(nothing_shared(error)) from None
    print(text(found))
    return found.exit_status


def _tolerance(written: str) -> float:
    number, percent = written.strip().removesuffix("%"), written.strip().endswith("%")
    try:
        tolerance = float(number) / (100 if percent else 1)
    except ValueError:
        tolerance = math.nan
    if not 0 <= tolerance < math.inf or (tolerance >= _MEANT_AS_PERCENT and not percent):
        raise InputError(
            f"--tolerance: give a share such as 0.2, or a percentage such as 20%, not {written!r}"
        )
    return tolerance
