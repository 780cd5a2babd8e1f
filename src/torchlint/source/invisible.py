"""Spaces and marks that come along with text from a web page or an input method."""

import re
import unicodedata

INVISIBLE = re.compile(r"[\xa0\xad\u2000-\u200b\u200e\u200f\u2028-\u202f\u205f\u2060\u3000\ufeff]")


def describe(character: str) -> str:
    name = f"U+{ord(character):04X} {unicodedata.name(character)}"
    return f"invisible character {name}; retype the space or delete it"
