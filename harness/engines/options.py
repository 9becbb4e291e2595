"""Where the servers of a run come from."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from coordinators.model import Address
from harness.engines.table import ROLES
from harness.engines.urls import parse_url
from workloads.errors import InputError


@dataclass(frozen=True)
class ServerOptions:
    urls: Mapping[str, str] = field(default_factory=dict, repr=False)  # by role; they hold passwords
    binaries: Path | None = None
    versions: Mapping[str, str] = field(default_factory=dict)  # by kind, as {"mysql": "8.4"}

    @classmethod
    def from_environment(
        cls, urls: Mapping[str, str | None] | None = None, binaries: Path | None = None
    ) -> Self:
        """Add the environment's values to those of the command line, and check them all."""
        chosen = {}
        for role, kind in ROLES.items():
            source, url = f"--{role}", (urls or {}).get(role)
            if url is None:
                source = f"INDOUBT_{role.upper()}_URL"
                url = os.environ.get(source) or None
            if url is not None:
                parse_url(url, kind, source)
                chosen[role] = url
        source = "--binaries"
        if binaries is None and (folder := os.environ.get("INDOUBT_BINARIES")):
            source, binaries = "INDOUBT_BINARIES", Path(folder)
        if binaries and not binaries.expanduser().is_dir():
            raise InputError(f"{source}: {binaries} is not a folder")
        return cls(chosen, binaries.expanduser().absolute() if binaries else None)

    def address(self, role: str) -> Address | None:
        """None for a server that is to be started locally."""
        return parse_url(self.urls[role], ROLES[role], f"--{role}") if role in self.urls else None
