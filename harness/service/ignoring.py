"""Whether each name in a system's `ignore` is one that its stores have."""

import difflib
from collections.abc import Iterable, Mapping
from functools import partial

from harness.analysis.crashes.rows import INSIDE
from harness.analysis.wording import listed
from harness.engines.engine import StoreDatabase
from harness.engines.http.request import SECTIONS
from harness.engines.reading import read_with_retries
from harness.scenario.model import Plan
from harness.service.coverage import changed_by_steps
from workloads.errors import InputError
from workloads.reading import shown


async def check_ignore(plan: Plan, stores: Mapping[str, StoreDatabase], more: Iterable[str] = ()) -> None:
    """Call this once the service has run, since it may make tables as it goes. `more` are further names."""
    workload, ignore = plan.setting.workload, plan.setting.services[plan.protocol].ignore
    brokers = tuple(f"{name}.".casefold() for name, store in workload.outside.items() if not store.routes)
    ignore = tuple(name for name in ignore if not name.casefold().startswith(brokers))  # queues come and go
    if not ignore:
        return
    columns = [
        (route.name, section)
        for store in workload.outside.values()
        for route in store.routes
        for section in SECTIONS
    ]
    for name in workload.own_stores:
        if catalogue := stores[name].place.server.storage.catalogue:
            rows = await read_with_retries(partial(stores[name].query, catalogue.columns), name)
            columns += [(table, column) for table, column in rows]
    if cause := misnamed(ignore, columns, [*changed_by_steps(workload), *more]):
        raise InputError(
            f"{plan.setting.services[plan.protocol].origin}: system.{plan.protocol}.ignore: {cause}"
        )


def misnamed(ignore: Iterable[str], columns: Iterable[tuple[str, str]], more: Iterable[str]) -> str:
    """Says which of the names there is not. A table is named with or without its schema."""
    known = {name.casefold(): name for name in more}
    for table, column in columns:
        for spelling in (table, table.partition(".")[2] or table):
            known |= {name.casefold(): name for name in (spelling, f"{spelling}.{column}")}
    causes = []
    for name in ignore:
        if (folded := name.partition(INSIDE)[0].casefold()) not in known:
            near = [shown(known[each]) for each in difflib.get_close_matches(folded, known)]
            hint = f"the nearest {'are' if len(near) > 1 else 'is'} {listed(near)}" if near else ""
            causes.append(
                f"no table or column is named {shown(name)}; {hint or 'write table or table.column'}"
            )
    return ". And ".join(causes)
