"""tests/install.sh, with stand-ins for Debian's tools."""

import shutil
import subprocess
from pathlib import Path

SCRIPT = Path(__file__).parents[1] / "install.sh"
STAND_INS = {
    "python": 'echo "$PWD"',
    "apt-get": 'echo "$*" >> asked; touch programs/apt/archives/some.deb',
    "dpkg-deb": 'mkdir -p "$3/usr/sbin"; cp tools/python "$3/usr/sbin/pgbouncer"',
    **dict.fromkeys(("git", "chromium-headless-shell"), "true"),
}
REAL = ("mkdir", "touch", "cp", "rm", "id", "find", "sort", "paste", "cat", "chmod")


def test_a_missing_program_is_unpacked_and_nothing_is_installed(tmp_path):
    (tools := tmp_path / "tools").mkdir()
    for name, script in STAND_INS.items():
        (tools / name).write_text(f"#!/bin/sh\n{script}\n")
        (tools / name).chmod(0o755)
    for name in REAL:
        (tools / name).symlink_to(shutil.which(name))
    script = SCRIPT.read_text().replace(":/usr/sbin", "")  # where this machine may have it
    for _ in range(2):
        subprocess.run(
            ["/bin/sh", "-c", script, "sh", "python"], env={"PATH": tools}, cwd=tmp_path, check=True
        )
    update, download = (tmp_path / "asked").read_text().splitlines()
    assert update.endswith(" update") and "--download-only" in download and download.endswith(" pgbouncer")
    assert subprocess.check_output(tmp_path / "programs/bin/pgbouncer", cwd="/") == b"/\n"
