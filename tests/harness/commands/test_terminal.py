import io
import re
from pathlib import Path

from rich.table import Table
from rich.text import Text
from typer.testing import CliRunner

import harness
from harness.cli import app
from harness.commands.output import TextOutput
from harness.commands.terminal import Terminal

OBEYED = "é \x1b]0;title\x1b[2J \x9b1m \u202e [red]:bug:"
SPELT_OUT = r"é \x1b]0;title\x1b[2J \x9b1m \u202e [red]:bug:"


def test_a_users_text_stays_text_and_our_colours_still_work():
    screen = io.StringIO()
    output = TextOutput(screen, needed=True)
    print(OBEYED, file=output)
    (table := Table(box=None)).add_row(OBEYED)
    Terminal(file=output, force_terminal=True, width=200).print(OBEYED, table, Text(OBEYED, "green"))
    assert screen.getvalue().count(SPELT_OUT) == 4
    assert "\x1b[32m" in screen.getvalue()


def test_no_command_has_another_console():
    sources = Path(harness.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if re.search(r"\bConsole\(", path.read_text())] == []


def test_the_version():
    done = CliRunner().invoke(app, ["--version"])
    assert (done.exit_code, bool(re.fullmatch(r"indoubt \d+\.\d+\.\d+\n", done.output))) == (0, True)
