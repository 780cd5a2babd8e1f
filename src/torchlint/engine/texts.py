"""Source that reaches a front end as text, which the engine takes as bytes."""

import codecs

from torchlint.source.decoding import encoding_of


def as_bytes(text: str) -> bytes:
    """Bytes that the engine decodes to `text`, whatever encoding its first lines declare."""
    data = text.encode("utf-8", "surrogatepass")
    # A byte order mark overrules the declaration.
    return data if encoding_of(data) == "utf-8" else codecs.BOM_UTF8 + data


def as_text(data: bytes, original: str) -> str:
    """The text of `data`, which is `as_bytes(original)` with fixes made."""
    return data.decode("utf-8" if original.startswith("\ufeff") else "utf-8-sig")
