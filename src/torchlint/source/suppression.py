"""`noqa` comments."""

import re

from torchlint.core.diagnostics import Diagnostic
from torchlint.source.file import SourceFile
from torchlint.source.lexical import COMMENT, STRING

CODES = r"(?P<codes>\s*:(?:[\s,]*[a-z]+\d+)*)?"
LINE_NOQA = re.compile(rf"#\s*noqa\b{CODES}", re.IGNORECASE)
FILE_NOQA = re.compile(rf"#\s*(?:torchlint|flake8)\s*:\s*noqa\b{CODES}", re.IGNORECASE)
CODE = re.compile(r"[A-Z]+\d+")
TOKEN = re.compile(rf"{STRING}|{COMMENT}|\\(?:\r\n|\r|\n)")


class Suppressions:
    """The code prefixes that a file's comments switch off, for the file and line by line."""

    def __init__(self, source: SourceFile) -> None:
        self._file: tuple[str, ...] = ()
        self._lines: dict[int, tuple[str, ...]] = {}
        # Lines that run on into the next, in a string or by a backslash, can hold no comment.
        self._continued: set[int] = set()
        if "noqa" in source.text.lower():
            self._scan(source)

    def covers(self, diagnostic: Diagnostic) -> bool:
        line = diagnostic.location.line
        while line in self._continued:
            line += 1
        return diagnostic.code.startswith(self._file + self._lines.get(line, ()))

    def _scan(self, source: SourceFile) -> None:
        for token in TOKEN.finditer(source.text):
            line, column = source.position(token.start())
            if not token[0].startswith("#"):
                self._continued.update(range(line, source.position(token.end())[0]))
                continue
            self._lines[line] = _prefixes(LINE_NOQA, token[0])
            if not source.text[token.start() - column + 1 : token.start()].strip():
                self._file += _prefixes(FILE_NOQA, token[0])


def _prefixes(directive: re.Pattern[str], comment: str) -> tuple[str, ...]:
    return tuple(
        prefix
        for match in directive.finditer(comment)
        for prefix in (CODE.findall(match["codes"].upper()) if match["codes"] else [""])
    )
