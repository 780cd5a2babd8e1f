"""Offsets for LibCST's tokens, found in the original text.

LibCST's PositionProvider costs twice the parse and counts in regenerated code, which can differ
from the file. The lowering meets the tokens in order, so a forward search finds each one.
"""

import re

_COMMENT = re.compile(r"#[^\r\n]*")


class Cursor:
    """Every word and string must be taken, in order. Other punctuation may be passed over."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.offset = 0

    def take(self, token: str) -> int:
        """Move past the next `token` that is not in a comment, and return where it starts."""
        text, offset = self.text, self.offset
        start = text.index(token, offset)
        while start > offset and "#" in text[offset:start]:
            offset = _COMMENT.match(text, text.index("#", offset)).end()  # type: ignore[union-attr]
            start = text.index(token, offset)
        self.offset = start + len(token)
        return start

    def take_text(self, part: str) -> None:
        """Move past a literal part of an f-string, where `#` starts no comment."""
        self.offset = self.text.index(part, self.offset) + len(part)
