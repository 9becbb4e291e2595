"""Install one conda package and all that it needs. Run as a program: CHANNEL SPEC PREFIX."""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def download(channel: str, spec: str, prefix: Path) -> None:
    cache = prefix.parent / "downloads"
    records = await rattler.solve(
        [channel],
        [spec],
        gateway=rattler.Gateway(cache_dir=cache / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=False)


def main() -> None:
    channel, spec, prefix = sys.argv[1:]
    os.umask(0o022)  # the servers may run as another user
    status = 0
    try:
        asyncio.run(download(channel, spec, Path(prefix)))
    except Exception as error:  # rattler's errors have no common base
        print(error, flush=True)
        status = 1
    os._exit(status)  # rattler's threads may still call into an interpreter that is shutting down


if __name__ == "__main__":
    main()
