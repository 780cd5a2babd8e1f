"""The documents that the editor has open, and which of them are torchlint's to check."""

import os
from dataclasses import dataclass
from functools import cached_property

from pygls.uris import to_fs_path, uri_scheme
from pygls.workspace import TextDocument

from torchlint.source.file import SourceFile

UNTITLED = "<untitled>"


@dataclass(frozen=True)
class Buffer:
    """One version of a document."""

    uri: str
    version: int | None
    path: str
    text: str

    @cached_property
    def real_path(self) -> str:
        return os.path.realpath(self.path)

    @cached_property
    def source(self) -> SourceFile:
        """The text as the editor has it, magics included."""
        return SourceFile(self.path, self.text.removeprefix("\ufeff"))


def python_buffer(document: TextDocument, root: str) -> Buffer | None:
    """A buffer of the user's own Python, or None. One without a name counts as in `root`."""
    # Other schemes hold old revisions, or the cells of a notebook, which mean nothing alone.
    if uri_scheme(document.uri) not in ("file", "untitled"):
        return None
    path = os.path.normpath(os.path.join(root, to_fs_path(document.uri) or UNTITLED))
    is_python = document.language_id == "python" or path.endswith(".py")
    if not is_python or path.endswith(".ipynb") or "site-packages" in path.split(os.sep):
        return None
    return Buffer(document.uri, document.version, path, document.source)
