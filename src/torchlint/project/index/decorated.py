"""The decorated definitions at the top level of a text, found without parsing it."""

import re
from collections.abc import Iterator
from functools import lru_cache

# A decorator's further lines are indented, or close its bracket.
_DEFINITION = re.compile(r"(?m)^(@.*\n(?:[@ \t)#].*\n){0,20})(?:class|def)[ \t]+(\w+)")


def decorated(text: str, word: str) -> Iterator[str]:
    """The names of those that are called `word`, or whose decorators hold it."""
    for decorators, name in _definitions(text):
        if name == word or (word in decorators and word in re.findall(r"\w+", decorators)):
            yield name


def registered_names(text: str) -> Iterator[str]:
    """What a registry may know them by: their names, and what their decorators quote."""
    for decorators, name in _definitions(text):
        yield name
        yield from re.findall(r"""["'](\w+)["']""", decorators)


@lru_cache(maxsize=256)  # a file is asked about each name that it holds
def _definitions(text: str) -> list[tuple[str, str]]:
    return _DEFINITION.findall(text)
