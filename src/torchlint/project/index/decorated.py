"""The decorated definitions at the top level of a text, found without parsing it."""

import re
from collections.abc import Iterator

# A decorator's further lines are indented, or close its bracket.
_DEFINITION = re.compile(r"(?m)^(@.*\n(?:[@ \t)#].*\n){0,20})(?:class|def)[ \t]+(\w+)")


def decorated(text: str, word: str) -> Iterator[str]:
    """The names of those that are called `word`, or whose decorators hold it."""
    for decorators, name in _DEFINITION.findall(text):
        if name == word or word in re.findall(r"\w+", decorators):
            yield name


def registered_names(text: str) -> Iterator[str]:
    """What a registry may know them by: their names, and what their decorators quote."""
    for decorators, name in _DEFINITION.findall(text):
        yield name
        yield from re.findall(r"""["'](\w+)["']""", decorators)
