"""Where the servers of a run come from."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from coordinators.model import Address
from harness.engines.engine import Engine
from harness.engines.table import ENGINES
from harness.engines.urls import parse_url
from harness.scenario.model import DEFAULT_SERVERS
from workloads.errors import InputError

_NAMED = "--server "


@dataclass(frozen=True)
class ServerOptions:
    urls: Mapping[str, str] = field(default_factory=dict, repr=False)  # by `_key`; they hold passwords
    binaries: Path | None = None
    versions: Mapping[str, str] = field(default_factory=dict)  # by engine, as {"mysql": "8.4"}
    sources: Mapping[str, str] = field(default_factory=dict)  # the option or variable that gave each URL

    @classmethod
    def from_environment(
        cls,
        urls: Mapping[str, str | None] | None = None,
        binaries: Path | None = None,
        named: Sequence[str] = (),
    ) -> Self:
        """`urls` are the default servers' options, and `named` the NAME=URL of each --server."""
        found = _from_variables() | _from_options(urls or {}, named)
        source = "--binaries"
        if binaries is None and (folder := os.environ.get("INDOUBT_BINARIES")):
            source, binaries = "INDOUBT_BINARIES", Path(folder)
        if binaries and not binaries.expanduser().is_dir():
            raise InputError(f"{source}: {binaries} is not a folder")
        options = cls(
            {key: url for key, (_, url) in found.items()},
            binaries.expanduser().absolute() if binaries else None,
            sources={key: source for key, (source, _) in found.items()},
        )
        for name, engine in DEFAULT_SERVERS.items():
            options.address(name, ENGINES[engine])
        return options

    def has_url(self, server: str) -> bool:
        return _key(server) in self.urls

    def address(self, server: str, engine: Engine) -> Address | None:
        """None for a server that is to be started locally."""
        key = _key(server)
        return parse_url(self.urls[key], engine, self.sources.get(key, key)) if key in self.urls else None

    def check_names(self, servers: Collection[str]) -> None:
        """A mistyped --server would otherwise start a local server in place of the user's."""
        known = [*dict.fromkeys([*servers, *DEFAULT_SERVERS])]
        for key, source in self.sources.items():
            if source.startswith(_NAMED) and key not in map(_key, known):
                raise InputError(f"{source}: no server has this name. There are: {', '.join(known)}")


def _key(server: str) -> str:
    """A variable's name keeps neither case nor hyphens."""
    return server.lower().replace("_", "-")


def _from_variables() -> dict[str, tuple[str, str]]:
    variables = {f"INDOUBT_{name.upper()}_URL": name for name in DEFAULT_SERVERS}
    for variable in os.environ:
        if match := re.fullmatch(r"INDOUBT_SERVER_(\w+)_URL", variable):
            variables[variable] = _key(match[1])
    return {key: (name, url) for name, key in variables.items() if (url := os.environ.get(name))}


def _from_options(urls: Mapping[str, str | None], named: Sequence[str]) -> dict[str, tuple[str, str]]:
    found = {name: (f"--{name}", url) for name, url in urls.items() if url is not None}
    for text in named:
        match = re.fullmatch(r"(?s)\s*([\w-]+)\s*=(.*)", text)
        if not match:  # the text is not repeated, since it may hold a password
            raise InputError("--server: give NAME=URL, as in --server ledger-db=postgresql://HOST")
        name, url = match.groups()
        if _key(name) in found:
            raise InputError(f"{_NAMED}{name}: this server's URL is given twice")
        found[_key(name)] = _NAMED + name, url
    return found
