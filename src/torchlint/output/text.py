"""Paths and text as they are shown."""

import os
import re

from torchlint.core.diagnostics import Location


def display_path(path: str) -> str:
    """Relative to the working folder if it is inside it."""
    return path.removeprefix(os.path.join(os.getcwd(), ""))


def printable(text: str) -> str:
    """`text` with control characters escaped: they come from files, and a terminal obeys them."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def place(location: Location) -> str:
    cell = "" if location.cell is None else f"cell {location.cell}:"
    return f"{printable(display_path(location.path))}:{cell}{location.line}:{location.column}"


def with_cell(location: Location, text: str) -> str:
    """For the formats whose own positions are those of a notebook's JSON."""
    return text if location.cell is None else f"cell {location.cell}, line {location.line}: {text}"


def printable_lines(content: bytes) -> str:
    """Source or a patch, made safe for a terminal."""
    text = content.decode(errors="backslashreplace").replace("\r\n", "\n")
    return re.sub(r"[^\n\t]+", lambda run: printable(run[0]), text)
