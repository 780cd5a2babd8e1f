"""Where things are in the text of a valid JSON document, which `json` does not tell."""

import json
import re
from collections.abc import Iterator
from itertools import islice

DECODER = json.JSONDecoder()
PUNCTUATION = re.compile(r"[\s,:]*")
# A pair of surrogates spells one character.
CHARACTER = re.compile(r"\\ud[89ab]..\\ud[c-f]..|\\u....|\\.|.", re.IGNORECASE)


def skip_punctuation(text: str, offset: int) -> int:
    match = PUNCTUATION.match(text, offset)
    return match.end() if match else offset


def elements(text: str, start: int) -> Iterator[tuple[object, int, int]]:
    """The value, start and end of each item of the array or object that opens at `start`."""
    offset = skip_punctuation(text, start + 1)
    while text[offset] not in "]}":
        value, end = DECODER.raw_decode(text, offset)
        yield value, offset, end
        offset = skip_punctuation(text, end)


def member(text: str, start: int, key: str) -> int:
    """Where the value of `key` starts in the object that opens at `start`."""
    items = elements(text, start)
    # Keys and values alternate. As in `json`, the last of equal keys wins.
    return {name: offset for (name, _, _), (_, offset, _) in zip(items, items, strict=True)}[key]


def character(text: str, start: int, index: int) -> int:
    """Where character `index` is spelled in the string that opens at `start`."""
    return next(islice(CHARACTER.finditer(text, start + 1), index, None)).start()
