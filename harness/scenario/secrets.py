"""Which of the values that a user's command is given could be secret, and text without them.

No name or shape tells a secret from any other value. So each argument and each variable's value is taken
for one, unless it plainly is not: it is short, or it names an option, a file or a program.
"""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote, unquote

HIDDEN = "[hidden]"
SHELL_VARIABLE = "export it, or leave out the braces if it is a shell's own"
SHORTEST_GUESSED = 6
SHORTEST_KNOWN = 4  # a shorter value would be found everywhere

_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
_OPTION = re.compile(r"--[a-z][a-z-]*")
_NAME = re.compile(r"^[\w.-]+=(?=[^=\s])")  # as in --key=VALUE, and not the padding of Base64
_PIECE = re.compile(r"""[^\s\0=:@,;&?"'{}]++(?!"?:|=[^=\s])""")  # what a colon or = follows is a name
_URL_PASSWORD = re.compile(r"://[^:\s]*:(\S+)@")
_PUBLIC_VARIABLES = ("USER", "LOGNAME", "HOSTNAME", "LANG", "TERM", "PATH")
_PUBLIC_VALUES = ("localhost", "127.0.0.1")


def variables_in(texts: Iterable[str]) -> list[str]:
    """The NAME of each `${NAME}`."""
    return list(dict.fromkeys(name for text in texts for name in _VARIABLE.findall(text)))


def unset_variables(texts: Iterable[str], environment: Mapping[str, str]) -> list[str]:
    """Each `${NAME}` that the environment lacks. A name in small letters may be a shell's own."""
    return [name for name in variables_in(texts) if name.isupper() and name not in environment]


def expanded(text: str, environment: Mapping[str, str]) -> str:
    """The text with each `${NAME}` that the environment has replaced by its value."""
    return _VARIABLE.sub(lambda found: environment.get(found[1], found[0]), text)


def program_name(words: Sequence[str]) -> str:
    """A command's program, without any value that was run together with it."""
    return re.split(r"=|\s+-", words[0])[0]


def command_label(words: Sequence[str]) -> str:
    """All that a report says of a command: its program, and a digest that tells two commands apart."""
    return f"{Path(program_name(words)).name} #{digest(words)}"


def digest(texts: Sequence[str]) -> str:
    """A hash that is too short to confirm a guess at a password."""
    return hashlib.sha256(json.dumps(list(texts)).encode()).hexdigest()[:4]


def may_hold_secret(text: str, folder: Path) -> bool:
    """Whether an argument or a value must not be saved. `folder` is where its command runs."""
    return bool(_guessed(text, folder))


def secrets_of(texts: Sequence[str], folder: Path, passwords: Iterable[str] = ()) -> list[str]:
    """What a command must not leave in a log: each likely spelling of each secret, the longest first.

    `texts` are its arguments and the values of its own variables, as the user wrote them.
    """
    named = [os.environ.get(name, "") for name in variables_in(texts)]
    inherited = [value for name, value in os.environ.items() if name not in _PUBLIC_VARIABLES]
    values = {value for value in (*passwords, *named) if len(value) >= SHORTEST_KNOWN}
    values.update(value for text in (*texts, *inherited) for value in _guessed(text, folder))
    return sorted({spelling for value in values for spelling in _spellings(value)}, key=len, reverse=True)


def scrubbed(text: str, secrets: Iterable[str]) -> str:
    """The text with each of `secrets_of` replaced by a mark."""
    for secret in secrets:
        text = text.replace(secret, HIDDEN)
    return text


def _spellings(value: str) -> tuple[str, ...]:
    return value, quote(os.fsencode(value), safe=""), repr(value)[1:-1], json.dumps(value)[1:-1]


def _guessed(text: str, folder: Path) -> set[str]:
    """The value in a text, and each part of it that a program might print by itself."""
    literal = _VARIABLE.sub("\0", text)
    value = _NAME.sub("", literal, count=1)
    if _is_plain(value, folder):
        return set()
    parts = [value, *_PIECE.findall(value)]
    if value.startswith("-") and not value.startswith("--"):
        parts.append(value[2:])
    for password in _URL_PASSWORD.findall(value):
        parts += [password, unquote(password)]
    return {piece for part in parts for piece in part.split("\0") if not _is_plain(piece, folder)}


def _is_plain(value: str, folder: Path) -> bool:
    if len(value) < SHORTEST_GUESSED or value in _PUBLIC_VALUES or _OPTION.fullmatch(value):
        return True
    if "\0" in value:
        return False
    if os.path.lexists(folder / value) or shutil.which(value):
        return True
    return value.isidentifier() and any(folder.glob(f"{value}.*"))  # a module or a class
