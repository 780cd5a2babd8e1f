"""From a path to bytes, and from bytes to text, by Python's own rules."""

import codecs
import os
import re
import stat
from dataclasses import replace

from torchlint.core.limits import Limits
from torchlint.source.cell_script import read_script
from torchlint.source.errors import Cause, SourceError
from torchlint.source.file import SourceFile

# PEP 263. tokenize.detect_encoding will not do: it rejects a declaration that shares its line with
# text in the declared encoding, and hides where an undeclared one goes wrong.
DECLARATION = re.compile(
    rb"(?:[ \t\f]*(?:#[^\r\n]*)?(?:\r\n|\r|\n))??[ \t\f]*#[^\r\n]*?coding[:=][ \t]*([-\w.]+)"
)
# Emacs appends the kind of line end, as in utf-8-unix, and Python allows it for these two.
SUFFIXED_NAME = re.compile(r"(utf-8|latin-1|iso-8859-1)-.*")
NOTEBOOK_SUFFIX = ".ipynb"
# Most of a notebook is output, which costs little. The limit proper applies to its code.
NOTEBOOK_ALLOWANCE = 50


def read_source(path: str, limits: Limits) -> SourceFile:
    return decode(path, read_bytes(path, limits))


def read_bytes(path: str, limits: Limits) -> bytes:
    try:
        status = os.stat(path)
        if not os.access(path, os.R_OK):
            raise SourceError(Cause.UNREADABLE, "cannot read it: permission denied")
        # Opening a named pipe would block.
        if not stat.S_ISREG(status.st_mode):
            raise SourceError(Cause.UNREADABLE, "cannot read it: not a regular file")
        check_size(status.st_size, limits_on_disk(path, limits))
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise SourceError(Cause.UNREADABLE, f"cannot read it: {error.strerror}") from error


def limits_on_disk(path: str, limits: Limits) -> Limits:
    if path.endswith(NOTEBOOK_SUFFIX):
        return replace(limits, max_file_size=limits.max_file_size * NOTEBOOK_ALLOWANCE)
    return limits


def check_size(size: int, limits: Limits) -> None:
    if size > limits.max_file_size:
        raise SourceError(
            Cause.TOO_LARGE,
            f"not checked: its {size:,} bytes are over the limit of {limits.max_file_size:,}; "
            "raise `max-file-size` or exclude the file",
        )


def encoding_of(data: bytes) -> str:
    """The name of the encoding of what follows the byte order mark, if there is one."""
    declared = None if data.startswith(codecs.BOM_UTF8) else DECLARATION.match(data)
    if declared is None:
        return "utf-8"
    return SUFFIXED_NAME.sub(r"\1", declared[1].decode().lower().replace("_", "-"))


def decode(path: str, data: bytes) -> SourceFile:
    if path.endswith(NOTEBOOK_SUFFIX):
        from torchlint.source.notebook import read_notebook

        return read_notebook(path, data)
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise SourceError(Cause.ENCODING, "cannot decode: Python does not read UTF-16; use UTF-8")
    encoding = encoding_of(data)
    body = data.removeprefix(codecs.BOM_UTF8)
    try:
        text = body.decode(encoding)
    except UnicodeDecodeError as error:
        before = SourceFile(path, body[: error.start].decode(encoding, "replace"))
        raise SourceError(
            Cause.ENCODING,
            f"cannot decode byte 0x{body[error.start]:02x} as {encoding}; "
            "save the file as UTF-8 or declare its encoding in a `# coding:` line",
            *before.position(len(before.text)),
        ) from error
    except (LookupError, ValueError) as error:
        raise SourceError(Cause.ENCODING, f"cannot decode: unknown encoding {encoding}") from error
    return read_script(path, text)
