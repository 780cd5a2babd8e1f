"""Paths and text as they are shown."""

import os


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
