"""Cutting SQL into statements and tokens, as each engine's own client would."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from workloads.dialects import Dialect
from workloads.model import SetupStatement

_SPACE = re.compile(r"\s*")
_COMMENT_BRACKET = re.compile(r"/\*|\*/")
_DELIMITER = re.compile(r"delimiter\s+(\S+)", re.IGNORECASE)
_COPY_FROM_STDIN = re.compile(r"COPY\b.*\bFROM\s+STDIN\b", re.IGNORECASE | re.DOTALL)
_END_OF_COPY = re.compile(r"\n[ \t]*\\\.[ \t]*(?=\n|\Z)")
_ROUTINE = re.compile(r"CREATE\b[^(]{0,200}?\b(?:FUNCTION|PROCEDURE|TRIGGER|EVENT|RULE)\s", re.IGNORECASE)
_RUNS_STRINGS = re.compile(r"DO|PREPARE|EXECUTE|CREATE")
_BEFORE_CODE = re.compile(r"\b(?:DO|AS|EXECUTE|IMMEDIATE|PLPGSQL|EXECUTE FORMAT \(|PREPARE \S+ FROM)(?: E)?$")
_ONE_WORD_COMMANDS = ("GRANT", "REVOKE", "KILL", "PURGE")  # in quotes, each is only a name
_MAX_CODE_DEPTH = 3


class SqlError(Exception):
    """Something wrong in a script, at a line counted from its start."""

    def __init__(self, cause: str, line: int = 1) -> None:
        super().__init__(cause)
        self.line = line


class Token(NamedTuple):
    kind: str  # string, quoted, param, number, word or mark
    text: str
    start: int

    @property
    def keyword(self) -> str:
        return self.text.upper() if self.kind in ("word", "mark") else ""

    @property
    def name(self) -> str:
        """The identifier in lower case, or nothing if the token is not one."""
        return {"word": self.text, "quoted": self.text[1:-1]}.get(self.kind, "").lower()


@lru_cache(maxsize=8)
def _token_pattern(dialect: Dialect) -> re.Pattern[str]:
    return re.compile(
        rf"\s+|{dialect.live_comment}|{dialect.line_comment}|{dialect.block_comment}.*?\*/"
        rf"|(?P<string>{dialect.string})|(?P<quoted>{dialect.quoted_name})"
        # A colon that touches an operand is an array slice or a JSON pair.
        r"""|(?P<param>(?<![\w)\]'"]):[^\W\d]\w*)"""
        r"|(?P<number>\d+\.\d*|\d+(?![\w$]))|(?P<word>@{0,2}\w[\w$]*)|(?P<mark>::|.)",
        re.DOTALL,
    )


@lru_cache(maxsize=16)
def _code_pattern(dialect: Dialect, delimiter: str) -> re.Pattern[str]:
    """Everything up to a comment, a delimiter or an unclosed quote: one match for a megabyte of rows."""
    stop = rf"{re.escape(delimiter)}|{dialect.line_comment}|{dialect.block_comment}"
    plain = rf"""[^'"`$#/\-{re.escape(delimiter[0])}]++"""
    unclosed = r"""['"]""" + (r"|`" if "`" in dialect.quoted_name else r"|(?<![\w$])\$(?:[^\W\d]\w*)?\$")
    return re.compile(
        rf"(?:{plain}|(?!{stop})(?:{dialect.string}|{dialect.quoted_name}|(?!{unclosed}).))*", re.DOTALL
    )


def tokens(sql: str, dialect: Dialect) -> list[Token]:
    matches = _token_pattern(dialect).finditer(sql)
    return [Token(match.lastgroup, match[0], match.start()) for match in matches if match.lastgroup]


def outline(sql: str, dialect: Dialect, depth: int = 0) -> str:
    """The statement as `Dialect`'s rules read it. Code in strings, such as a function's body, is opened."""
    words: list[str] = []
    for token in tokens(sql, dialect):
        if token.kind == "quoted":
            name = re.sub(r"[^\w$]", "_", token.name).upper() or "_"
            words.append(f"{name}_" if name in _ONE_WORD_COMMANDS else name)
        elif token.kind != "string":
            words.append(token.text.upper())
        elif depth < _MAX_CODE_DEPTH and _holds_code(words, depth):
            quote_length = token.text.index("$", 1) + 1 if token.text[0] == "$" else 1
            body = token.text[quote_length:-quote_length]
            code = body if quote_length > 1 else body.replace("''", "'")
            words.append(f"; {outline(code, dialect, depth + 1)};")
        else:
            words.append("'")
    return "".join(f"{word} " for word in words)


def _holds_code(before: list[str], depth: int) -> bool:
    in_code = depth > 0 or (before and _RUNS_STRINGS.fullmatch(before[0]))
    return bool(in_code and _BEFORE_CODE.search(" ".join(before[-4:])))


def split(script: str, dialect: Dialect) -> Iterator[SetupStatement]:
    """The statements, without comments or delimiters. A client command is a statement of one line."""
    return _Splitter(script, dialect).statements()


class _Splitter:
    def __init__(self, script: str, dialect: Dialect) -> None:
        self._script = script
        self._dialect = dialect
        self._command = re.compile(dialect.client_command)
        self._comment = re.compile(rf"(?P<line>{dialect.line_comment})|{dialect.block_comment}")
        self._delimiter = ";"
        self._at = 0
        self._counted_to, self._lines = 0, 1

    def statements(self) -> Iterator[SetupStatement]:
        while self._skip_blanks():
            line = self._line()
            if command := self._take(self._command):
                if delimiter := _DELIMITER.match(command):
                    self._delimiter = delimiter[1]
                else:
                    yield SetupStatement(command.strip(), line=line)
            elif sql := self._statement(line):
                yield SetupStatement(
                    sql, self._copy_data(line) if _COPY_FROM_STDIN.match(sql) else None, line
                )

    def _line(self) -> int:
        self._lines += self._script.count("\n", self._counted_to, self._at)
        self._counted_to = self._at
        return self._lines

    def _take(self, pattern: re.Pattern[str]) -> str:
        if (match := pattern.match(self._script, self._at)) is None:
            return ""
        self._at = match.end()
        return match[0]

    def _skip_blanks(self) -> bool:
        """Move to the next statement, and say whether there is one."""
        while self._take(_SPACE) or self._skip_comment():
            pass
        return self._at < len(self._script)

    def _skip_comment(self) -> bool:
        if (opening := self._comment.match(self._script, self._at)) is None:
            return False
        if opening["line"]:
            self._at = opening.end()
            return True
        depth = 1
        brackets = _COMMENT_BRACKET if self._dialect.nested_comments else re.compile(r"\*/")
        for bracket in brackets.finditer(self._script, opening.end()):
            depth += 1 if bracket[0] == "/*" else -1
            if depth == 0:
                self._at = bracket.end()
                return True
        raise SqlError("a comment is never closed", self._line())

    def _statement(self, line: int) -> str:
        parts = [self._up_to_delimiter()]
        if self._delimiter == ";" and _ROUTINE.match(parts[0]):
            depth = self._opened(parts[0])
            while depth > 0:  # the semicolon belongs to the routine's body
                if self._at == len(self._script):
                    raise SqlError("a BEGIN or a bracket is never closed", line)
                parts.append(self._up_to_delimiter())
                depth += self._opened(parts[-1])
        return ";".join(parts).strip().rstrip("; \t\n")

    def _up_to_delimiter(self) -> str:
        code = _code_pattern(self._dialect, self._delimiter)
        parts = [self._take(code)]
        while self._at < len(self._script):
            if self._script.startswith(self._delimiter, self._at):
                self._at += len(self._delimiter)
                break
            if not self._skip_comment():
                start = self._script[self._at : self._at + 30].partition("\n")[0]
                raise SqlError(f"a quote is never closed: {start}", self._line())
            parts.append(self._take(code))
        return " ".join(parts)

    def _opened(self, sql: str) -> int:
        """How many more brackets and blocks this part of a routine opens than it closes."""
        words = " ".join(token.keyword or "_" for token in tokens(sql, self._dialect))
        words = re.sub(r"\bEND (?:IF|LOOP|WHILE|REPEAT)\b|\. \w+|(?<=\bEND) CASE\b", "", words)
        brackets = blocks = 0
        for word in words.split():
            brackets += (word == "(") - (word == ")")
            if brackets == 0:
                blocks += (word in ("BEGIN", "CASE")) - (word == "END")
        return brackets + blocks

    def _copy_data(self, line: int) -> str:
        start = self._script.find("\n", self._at)
        if start < 0 or (end := _END_OF_COPY.search(self._script, start)) is None:
            raise SqlError("the rows of COPY do not end with a line that holds only \\.", line)
        self._at = end.end()
        return self._script[start + 1 : end.start() + 1]
