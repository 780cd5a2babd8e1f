"""Replacing a file so that a kill or a full disk leaves either the old bytes or the new."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from torchlint.engine.interrupts import interrupts_deferred
from torchlint.source.errors import Cause, SourceError


def replace_file(path: str, before: bytes, after: bytes) -> None:
    """Raises SourceError, having changed nothing, if it cannot or the file is not `before`."""
    try:
        with interrupts_deferred():
            # Write through a link rather than over it.
            _replace(os.path.realpath(path), before, after)
    except OSError as error:
        message = f"not fixed: cannot write the file: {error.strerror or error}"
        raise SourceError(Cause.NOT_FIXED, message) from error


def _replace(path: str, before: bytes, after: bytes) -> None:
    status = os.stat(path)
    # A rename would succeed even so.
    if not os.access(path, os.W_OK) or not status.st_mode & 0o222:
        raise SourceError(Cause.NOT_FIXED, "not fixed: the file is read-only")
    descriptor, temporary = tempfile.mkstemp(".tmp", ".torchlint-", os.path.dirname(path))
    try:
        with open(descriptor, "wb") as file:
            if hasattr(os, "chown"):
                with suppress(OSError):
                    os.chown(temporary, status.st_uid, status.st_gid)
            # Before the write, so that the modification time is new.
            shutil.copystat(path, temporary)
            file.write(after)
            file.flush()
            os.fsync(descriptor)
        if Path(path).read_bytes() != before:
            raise SourceError(Cause.NOT_FIXED, "not fixed: the file changed while being checked")
        os.replace(temporary, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise
