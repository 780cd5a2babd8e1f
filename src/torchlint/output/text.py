"""Paths and text as they are shown."""

import os
import re

from torchlint.core.diagnostics import Location

# Control characters, line breaks, marks that reorder text, and halves of characters.
NOT_TEXT = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def display_path(path: str) -> str:
    """Relative to the working folder if it is inside it."""
    return path.removeprefix(os.path.join(os.getcwd(), ""))


def printable(text: str) -> str:
    """`text` with control characters escaped: they come from files, and a terminal obeys them."""
    return NOT_TEXT.sub(lambda char: ascii(char[0])[1:-1], text)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def place(location: Location) -> str:
    cell = "" if location.cell is None else f"cell {location.cell}:"
    return f"{printable(display_path(location.path))}:{cell}{location.line}:{location.column}"


def with_cell(location: Location, text: str) -> str:
    """A text with its cell, for formats whose positions are those of a notebook's JSON."""
    return text if location.cell is None else f"cell {location.cell}, line {location.line}: {text}"


def printable_lines(content: bytes) -> str:
    """Source or a patch, made safe for a terminal."""
    text = content.decode(errors="backslashreplace").replace("\r\n", "\n")
    return re.sub(r"[^\n\t]+", lambda run: printable(run[0]), text)
