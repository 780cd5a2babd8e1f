"""Turning an IPython cell into Python of the same length, so that every offset holds in both."""

import re

from torchlint.source.file import SourceFile
from torchlint.source.lexical import COMMENT, STRING
from torchlint.source.parsing import compiles

# Colab allows comments, such as a title, above a cell magic.
PREAMBLE = rf"(?:[ \t]*(?:{COMMENT})?(?:\r\n|\r(?!\n)|\n))*"
CELL_MAGIC = re.compile(rf"{PREAMBLE}[ \t]*%%(\w+)")
FIRST_INDENT = re.compile(rf"{PREAMBLE}[ \t]+[^\s#]")
# These run their cell as Python, among the notebook's own variables.
TRANSPARENT_MAGICS = ("capture", "debug", "prun", "time")
# The magics that people type without their `%`.
AUTOMAGICS = "cat|cd|conda|cp|env|history|load_ext|ls|matplotlib|mkdir|mv|pip|rm|run|time|timeit|uv"
ESCAPE = re.compile(
    r"(?P<kept>[ \t]*(?:[\w(\[*][\w.,()\[\]* \t]*=[ \t]*(?=[%!]))?)"
    rf"(?=[%!?/,;]|[\w.*\[\]]+\?\??[ \t]*(?:[\r\n]|\Z)|(?:{AUTOMAGICS}) +(?:[\w.~'\"$]|[-/][^\s=]))"
    r"(?P<command>(?:\\\r?\n|[^\r\n])+)"
)
TIMED = re.compile(r"%time +")
TOKEN = re.compile(rf"{STRING}|{COMMENT}|\\\r?\n|[()\[\]{{}}]|\r\n|\r|\n")
# A one-letter name that no program binds, so nothing is known of its value.
PLACEHOLDER = "\N{LATIN LETTER ALVEOLAR CLICK}"


def is_python(cell: str) -> bool:
    magic = CELL_MAGIC.match(cell)
    return magic is None or magic[1] in TRANSPARENT_MAGICS


def is_indented(cell: str) -> bool:
    """IPython accepts a cell whose first statement is indented."""
    return FIRST_INDENT.match(cell) is not None


def masked(cell: str) -> str:
    """`cell` with magics, shell commands and requests for help overwritten."""
    pieces, start = [], 0
    while start < len(cell):
        if escape := ESCAPE.match(cell, start):
            end = escape.end()
            is_value = bool(escape["kept"].strip())
            pieces += [escape["kept"], _stand_in(escape["command"], is_value)]
        else:
            end = _statement_end(cell, start)
            pieces.append(cell[start:end])
        start = end
    return "".join(pieces)


def _stand_in(command: str, is_value: bool) -> str:
    if timed := TIMED.match(command):
        lead = "" if is_value else f"{PLACEHOLDER};"
        code = lead.ljust(timed.end()) + command[timed.end() :]
        if compiles(SourceFile("", f"_ ={code}" if is_value else code)):
            return code
    if command.startswith("%%"):
        # A comment, so that the cell's first statement decides whether it is indented.
        return "#" + re.sub(r"[^\r\n]", " ", command[1:])
    return PLACEHOLDER + re.sub(r"[^\r\n]", " ", command[1:])


def _statement_end(cell: str, start: int) -> int:
    """Within brackets and strings, a line that starts with `%` or `!` is Python."""
    depth = 0
    for token in TOKEN.finditer(cell, start):
        first = token[0][0]
        depth += (first in "([{") - (first in ")]}")
        if first in "\r\n" and depth <= 0:
            return token.end()
    return len(cell)
