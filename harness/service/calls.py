"""The operations that a service is sent: the system's own [[operation]] tables, or a workload's draws."""

import itertools
import json
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from harness.scenario.model import Service, Setting
from harness.scenario.operations import Operation, Request
from harness.service.requests import HttpRequest, operations_request
from workloads.generators import operation_id
from workloads.schedule import Draw

MAX_DRAWS = 100_000  # in search of one kind of operation


@dataclass(frozen=True)
class Call:
    """One operation, ready to be sent."""

    name: str
    kind: int  # among the workload's kinds, or else among the system's operations
    op_id: str
    request: Request | HttpRequest
    given: tuple[Request, ...] = ()
    params: Mapping[str, Any] = field(default_factory=dict)
    lists: frozenset[str] = frozenset()  # the parameters that are JSON text
    unique: Mapping[str, str] = field(default_factory=dict)  # by name, the values that no other call has
    earlier: "Call | None" = None  # the operation that it names, as a refund does its payment

    @property
    def variables(self) -> dict[str, Any]:
        params = {name: json.loads(v) if name in self.lists else v for name, v in self.params.items()}
        return {"unique": self.unique["unique"], "op_id": self.op_id, "params": params}


class Calls:
    def __init__(self, setting: Setting, service: Service, prefix: str) -> None:
        self._workload = workload = setting.workload
        self._operations = {operation.name: operation for operation in service.operations}
        self._prefix = prefix
        self._draw = Draw(workload, setting.seed, prefix) if workload.kinds else None
        self._numbers = itertools.count()
        self._seq = itertools.count()
        self._lists = frozenset(name for name, table in workload.params.items() if "each" in table)
        self._uuids = [name for name, table in workload.params.items() if table.get("uuid")]
        self._recent = [name for name, table in workload.params.items() if "recent" in table]
        self.earlier: Call | None = None  # one that has succeeded, for those that name another

    @property
    def kinds(self) -> list[int]:
        kinds = self._workload.kinds
        if not kinds:
            return list(range(len(self._operations)))
        return [index for index, kind in enumerate(kinds) if kind.weight > 0 and not kind.bystander]

    @property
    def drawn(self) -> bool:
        """Whether two calls of one kind can have different parameters."""
        return bool(self._workload.params)

    def names_another(self, call: Call) -> bool:
        return any(name in call.params for name in self._recent)

    def fresh(self, kind: int) -> Call | None:
        """With parameters of its own. None if the workload hardly ever draws this kind."""
        if not self._draw:
            return self._call(list(self._operations)[kind], kind, {})
        params = next((params for drawn, params in self._draws(self._draw) if drawn == kind), None)
        return (
            None if params is None else self._call(self._workload.kinds[kind].transaction.name, kind, params)
        )

    def again(self, call: Call) -> Call:
        """The same parameters, under new ids."""
        return self._call(call.name, call.kind, call.params)

    def of(self, kind: int, params: Mapping[str, Any]) -> Call:
        """One that the load has drawn."""
        return self._made(self._workload.kinds[kind].transaction.name, kind, params, {})

    def _draws(self, draw: Draw) -> Iterator[tuple[int, dict[str, Any]]]:
        return map(draw.at, itertools.islice(self._seq, MAX_DRAWS))

    def _call(self, name: str, kind: int, params: Mapping[str, Any]) -> Call:
        op_id = operation_id(self._prefix, next(self._numbers))
        ids = {"op_id": op_id} | {each: str(uuid.uuid4()) for each in self._uuids if each in params}
        earlier = None
        if self.earlier and (naming := [each for each in self._recent if each in params]):
            earlier = self.again(self.earlier)
            ids |= dict.fromkeys(naming, earlier.op_id)
        return replace(self._made(name, kind, {**params, **ids}, ids), earlier=earlier)

    def _made(self, name: str, kind: int, params: Mapping[str, Any], ids: Mapping[str, str]) -> Call:
        unique = {**ids, "unique": f"u{uuid.uuid4().hex[:15]}"}
        call = Call(name, kind, params["op_id"], Request(), (), params, self._lists, unique)
        operation: Operation | None = self._operations.get(name)
        if operation:
            return replace(call, request=operation.request, given=operation.given)
        return replace(call, request=operations_request(name, params, self._lists))
