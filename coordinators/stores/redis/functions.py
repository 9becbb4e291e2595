"""Steps that are Python functions: they watch and read, and queue the writes for one MULTI."""

import sys
from collections.abc import Mapping
from functools import cache
from types import ModuleType
from typing import Any, NoReturn

from coordinators.model import Invalid, Params, Program, Refused, StoreError, Value
from coordinators.stores.redis.commands import COMMANDS, DATA, Shape
from coordinators.stores.redis.connection import Argument, Link


class FunctionCalls:
    """A step function's first argument. docs/redis.md describes it."""

    def __init__(self, link: Link, prefix: str) -> None:
        self._link = link
        self._prefix = (prefix + DATA).encode()
        self.queued: list[list[Argument]] = []
        self.watching = False

    async def watch(self, *keys: Argument) -> None:
        """If one of these keys changes before the queued writes run, none does and the step is retried."""
        self.watching = True
        await self._link.call(["WATCH", *map(self._key, keys)])

    async def read(self, name: str, *arguments: Argument) -> Any:
        effect, last_key, key_step = _shape(name, arguments)
        if effect != "reads":
            raise Invalid(f"{name} writes, so it must be queued")
        keys = range(0, len(arguments) if last_key < 0 else last_key, key_step)
        command = [name, *(self._key(each) if n in keys else each for n, each in enumerate(arguments))]
        return _decoded(await self._link.call(command))

    def queue(self, name: str, *arguments: Argument) -> None:
        _shape(name, arguments)
        self.queued.append([name, *arguments])

    def refuse(self, reason: str) -> NoReturn:
        raise Refused(reason)

    def _key(self, key: Argument) -> bytes:
        return self._prefix + (key if isinstance(key, bytes) else str(key).encode())


async def call_function(program: Program, session: FunctionCalls, params: Params) -> dict[str, Value]:
    """Returns the columns that the function returned."""
    module, _, name = program.function.partition(":")
    try:
        result = await getattr(_module(module, program.source), name)(session, dict(params))
    except (StoreError, Invalid):
        raise
    except Exception as error:
        raise Invalid(f"{program.function} raised {type(error).__name__}: {error}") from None
    if result is None:
        return {}
    if not isinstance(result, Mapping) or not all(
        isinstance(name, str) and name.isidentifier() and isinstance(value, Value)
        for name, value in result.items()
    ):
        raise Invalid(f"{program.function} must return None, or a dict of names to plain values")
    return {name.lower(): value for name, value in result.items() if name.lower() != "op_id"}


@cache
def _module(name: str, source: str) -> ModuleType:
    # From the workload's own copy of the text, so that a saved run needs no other file.
    module = sys.modules[f"indoubt_steps_{name}"] = ModuleType(f"indoubt_steps_{name}")
    exec(compile(source, f"{name}.py", "exec"), vars(module))
    return module


def _shape(name: str, arguments: tuple[Argument, ...]) -> Shape:
    if name.upper() not in COMMANDS:
        raise Invalid(f"{name} is not among the commands that a workload may use")
    for argument in arguments:
        if type(argument) not in (str, bytes, int, float):
            raise Invalid(f"{name} takes text, bytes and numbers, not {type(argument).__name__}")
    return COMMANDS[name.upper()]


def _decoded(answer: Any) -> Any:
    if isinstance(answer, list):
        return [_decoded(item) for item in answer]
    try:
        return answer.decode() if isinstance(answer, bytes) else answer
    except UnicodeDecodeError:
        return answer
