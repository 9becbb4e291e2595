"""The names of the points that are read from a system's database connections."""

from coordinators.points import HALF_DONE
from workloads.dialects import DIALECTS
from workloads.model import Workload

UNCHANGED = ":unchanged"  # after a commit's name: only one that changes none of the workload's tables
MAX_NUMBER = 20  # of one operation's commits to one store that have points of their own


def boundary_name(verb: str, store: str, number: int | None) -> str:
    """`number` counts within one operation. It is None for a transaction that names no operation."""
    if number is None or number > MAX_NUMBER:
        return f"{verb}:{store}:other"
    return f"{verb}:{store}" + f":{number}" * (number > 1)


def wire_points(workload: Workload, *, first_only: bool = False) -> list[str]:
    numbers = [1] if first_only else [*range(1, MAX_NUMBER + 1), None]
    stores = [name for name in workload.own_stores if workload.stores[name].engine in DIALECTS]
    names = (
        boundary_name(verb, store, number) + variant
        for number in numbers
        for verb in ("prepare", "commit", "rollback")
        for store in stores
        for variant in ("", *[UNCHANGED] * (verb == "commit" and not first_only))
    )
    return [*(f"{side}-{name}" for name in names for side in ("before", "after")), HALF_DONE]
