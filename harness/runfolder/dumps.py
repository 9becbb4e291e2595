"""A run folder's set-up scripts. Each is stored once, under the hash of its content."""

import hashlib
import os
from functools import lru_cache
from pathlib import Path
from typing import Any

from workloads.files import MAX_FILE_BYTES
from workloads.model import Workload

DUMPS = "dumps"
LONGEST_INLINE = 100_000  # characters


def store_dumps(workload: Workload, run_folder: Path, folder: Path) -> dict[str, Any]:
    """Store the workload's dumps, and return its document as a file in `folder` must have it."""
    stores = {name: dict(table) for name, table in workload.document["store"].items()}
    for name, table in stores.items():
        script = table["setup"]
        if (workload.stores[name].from_file or len(script) > LONGEST_INLINE) and (digest := _digest(script)):
            path = run_folder / DUMPS / f"{digest}.{'lua' if table['engine'] == 'redis' else 'sql'}"
            if not path.exists():
                path.parent.mkdir(exist_ok=True)
                partial = path.with_suffix(".partial")
                partial.write_bytes(script.encode())
                partial.replace(path)
            del table["setup"]
            table["setup_file"] = os.path.relpath(path, folder)
    return {**workload.document, "store": stores}


@lru_cache(maxsize=32)
def _digest(script: str) -> str | None:
    """None for a script that would not read back from a file as it is."""
    content = script.encode()
    if b"\r" in content or len(content) > MAX_FILE_BYTES:
        return None
    return hashlib.sha256(content).hexdigest()[:20]
