"""Joins a workload's Lua to ours."""

from functools import cache
from pathlib import Path

from coordinators.stores.redis.commands import COMMANDS, DATA

_FOLDER = Path(__file__).parent
_SHAPES = ",".join(f"{name}={{'{effect}',{last},{step}}}" for name, (effect, last, step) in COMMANDS.items())


@cache
def lua(name: str) -> str:
    return (_FOLDER / f"{name}.lua").read_text()


@cache
def wrapped(script: str, *ours: str) -> str:
    """The workload's script comes first, so it keeps its line numbers and sees none of our names."""
    opening = f"local function script(redis, params, refuse) {script}\nend\n"
    return "".join(
        [opening, f"local DATA, COMMANDS = '{DATA}', {{{_SHAPES}}}\n", *map(lua, ("guard", *ours))]
    )


def readable(error: object) -> str:
    """The server's words about a script, without the parts that name our wrapper."""
    text = str(error).partition(" script: ")[0].removeprefix("Error compiling script (new function): ")
    return text.replace("user_script:", "line ")
