"""Turning an IPython cell into Python of the same length, so that every offset holds in both."""

import re

from torchlint.source.file import LINE_END, SourceFile
from torchlint.source.lexical import COMMENT, STRING
from torchlint.source.parsing import compiles
from torchlint.source.tokens import tokens

# Colab allows comments, such as a title, above a cell magic.
PREAMBLE = rf"(?:[ \t]*(?:{COMMENT})?(?:\r\n|\r(?!\n)|\n))*"
# Databricks names a cell's language with a single `%`.
CELL_MAGIC = re.compile(
    rf"{PREAMBLE}[ \t]*%(?:%(\w+)|(?:fs|md|sh|scala)\b|(?:r|sql)(?=[ \t]*[\r\n]))[^\r\n]*"
)
FIRST_INDENT = re.compile(rf"{PREAMBLE}[ \t]+[^\s#]")
# These run their cell as Python, among the notebook's own variables.
TRANSPARENT_MAGICS = ("capture", "debug", "prun", "time")
# The magics that people type without their `%`.
AUTOMAGIC = re.compile(
    r"[ \t]*(?=(?:autoreload|cat|cd|conda|config|cp|env|history|less|load|load_ext|ls|mamba|man"
    r"|matplotlib|micromamba|mkdir|more|mv|pip|prun|pylab|reload_ext|reset|rm|rmdir|run|set_env"
    r"|store|tensorboard|time|timeit|uv|who|whos) +(?:[\w.~'\"${]|[-/*](?!=| +\S)))"
)
ESCAPE = re.compile(r"[ \t]*(?=[%!?/,;]|[\w.*\[\]]+\?\??[ \t]*(?:[\r\n]|\Z))")
COMMAND = re.compile(r"(?:\\\r?\n|[^\r\n])+")
TIMED = re.compile(r"%time +")
TOKEN = re.compile(rf"{STRING}|{COMMENT}|\\\r?\n|[()\[\]{{}}]|\r\n|\r|\n|=[ \t]*(?=[%!])")
PROMPT = r"(?:>>>|\.\.\.|In \[\d+\]:| +\.{3,}:)(?= |\r|$)"
FIRST_PROMPT = re.compile(r"\s*(?:>>>|In \[\d+\]:) ")
# A one-letter name that no program binds, so nothing is known of its value.
PLACEHOLDER = "\N{LATIN LETTER ALVEOLAR CLICK}"


def is_python(cell: str) -> bool:
    """One cell magic may run another, as `%%capture` above `%%bash` does."""
    start = 0
    while magic := CELL_MAGIC.match(cell, start):
        if magic[1] not in TRANSPARENT_MAGICS:
            return False
        start = magic.end()
    return True


def is_indented(cell: str) -> bool:
    """IPython accepts a cell whose first statement is indented."""
    return FIRST_INDENT.match(cell) is not None


def has_prompts(cell: str) -> bool:
    """IPython accepts a session that was pasted with them."""
    return FIRST_PROMPT.match(cell) is not None


def without_prompts(cell: str) -> str:
    return re.sub(f"(?m)^{PROMPT}", lambda prompt: blank(prompt[0]), cell)


def masked(cell: str) -> str:
    """`cell` with magics, shell commands and requests for help overwritten."""
    pieces, start = [], 0
    while start < len(cell):
        end, is_cut_short = _python_end(cell, start)
        pieces.append(kept := cell[start:end])
        if is_cut_short and (command := COMMAND.match(cell, end)):
            pieces.append(_stand_in(command[0], is_value=bool(kept.strip())))
            end = command.end()
        start = end
    return "".join(pieces)


def blank(text: str) -> str:
    return re.sub(r"[^\r\n]", " ", text)


def hidden(written: str, code: str) -> str:
    """What was overwritten to make `code`, a line for each line."""
    return "".join(
        "".join(" " if old == new else old for old, new in zip(line, mask, strict=True)) + "\n"
        for line, mask in zip(LINE_END.split(written), LINE_END.split(code), strict=True)
        if line != mask
    )


def _stand_in(command: str, is_value: bool) -> str:
    if timed := TIMED.match(command):
        lead = "" if is_value else f"{PLACEHOLDER};"
        code = lead.ljust(timed.end()) + command[timed.end() :]
        if compiles(SourceFile("", f"_ ={code}" if is_value else code)):
            return code
    # A cell magic becomes a comment, so that the first statement decides if the cell is indented.
    return ("#" if command.startswith("%%") else PLACEHOLDER) + blank(command[1:])


def _python_end(cell: str, start: int) -> tuple[int, bool]:
    """Where the Python of the statement at `start` ends, and whether a command follows."""
    if escape := ESCAPE.match(cell, start):
        return escape.end(), True
    end, is_assigned_command = statement_end(cell, start)
    automagic = AUTOMAGIC.match(cell, start)
    if automagic and not compiles(SourceFile("", cell[automagic.end() : end])):
        return automagic.end(), True
    return end, is_assigned_command


def statement_end(cell: str, start: int) -> tuple[int, bool]:
    """Within brackets and strings, a line that starts with `%` or `!` is Python."""
    depth = 0
    for token_start, token_end in tokens(TOKEN, cell, start, len(cell)):
        first = cell[token_start]
        depth += (first in "([{") - (first in ")]}")
        if first in "=\r\n" and depth <= 0:
            return token_end, first == "="
    return len(cell), False
