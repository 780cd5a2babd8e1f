"""Code and operations, as a message shows them."""

import re
from itertools import groupby

_LONGEST_QUOTE = 70
_LONGEST_WORD = 100
_SYMBOLS = {"mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**", "matmul": "@"}


def quoted(code: str, keep: str = "") -> str:
    """On one line. Long code loses words from its middle, but none of the operand `keep`."""
    line, keep = _one_line(code), _one_line(keep)
    words = list(re.finditer(r"\S+", line))
    operand = keep and re.search(rf"(?<![\w.]){re.escape(keep)}(?!\w)", line)
    start, end = operand.span() if operand else (0, 0)
    optional = [word for word in words[1:-1] if word.end() <= start or word.start() >= end]
    dropped, length = set(), len(line)
    # The start of a statement says more than its end.
    for word in sorted(optional, key=lambda word: abs(word.start() - 0.6 * len(line))):
        if length > _LONGEST_QUOTE:
            dropped.add(word)
            length -= len(word[0]) + 1
    parts = (
        "..." if is_dropped else " ".join(_cut(word[0]) for word in run)
        for is_dropped, run in groupby(words, dropped.__contains__)
    )
    return f"`{' '.join(parts)}`"


def operation_name(name: str) -> str:
    """An operator is known by its symbol, and not by its special method."""
    if name == "iteration":
        return "iterating over a tensor"
    if special := re.fullmatch(r"__[ri]?(\w+)__", name):
        return f"`{_SYMBOLS[special[1]]}`" if special[1] in _SYMBOLS else name.strip("_")
    return name


def _one_line(code: str) -> str:
    return " ".join(code.split()).replace("( ", "(").replace(", )", ")").replace(" )", ")")


def _cut(word: str) -> str:
    half = _LONGEST_WORD // 2
    return word if len(word) <= _LONGEST_WORD else f"{word[:half]}...{word[-half:]}"
