"""A copy of a service's databases and state folder as `prepare` left them, to start from again."""

import shutil
from contextlib import AsyncExitStack
from pathlib import Path

from harness.processes.awaiting import uninterrupted
from harness.systems.databases import Databases


class Seed:
    def __init__(self, folder: Path, stack: AsyncExitStack) -> None:
        """`folder` gets its manifest, and it lasts as long as `stack`."""
        self.databases: Databases | None = None
        self._folder = folder
        self._stack = stack
        self._state = Path()

    async def keep(self, original: Databases, state: Path, protocol: str) -> None:
        """Where a store cannot be copied nothing is kept, and each start is prepared anew."""
        if not all(store.place.server.storage.copy_database for store in original.stores.values()):
            return
        copy = Databases(original.layout, original.servers)
        self._folder.mkdir(parents=True)
        copy.save_manifest(self._folder, protocol)
        self._stack.push_async_callback(lambda: uninterrupted(self._drop(copy)))
        await copy.copy(original)
        self._state = state.with_name(copy.namespace)
        shutil.copytree(state, self._state, symlinks=True)
        self.databases = copy

    def restore_state(self, state: Path) -> None:
        shutil.copytree(self._state, state, symlinks=True, dirs_exist_ok=True)

    async def _drop(self, copy: Databases) -> None:
        await copy.drop()
        shutil.rmtree(self._folder)
