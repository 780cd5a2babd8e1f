"""The torch that a project's instructions name. Research code often declares none elsewhere."""

import os
import re
from collections.abc import Iterator

from torchlint.core.environment import Version
from torchlint.project.layout import list_folder

_INSTRUCTIONS = re.compile(r"(?:readme|install|get.*started)[^.]*(?:\.md|\.rst|\.txt)?", re.I)
_LINK_TARGET = re.compile(r"\]\([^()\s]*\)")
_RELEASE = re.compile(r"\b(?:py)?torch[ \t*`:(=>~≥]+(?:version[ :=>]+)?v?([12])\.(\d{1,2})\b", re.I)


def instructions(folder: str) -> Iterator[str]:
    paths = [*list_folder(folder), *list_folder(os.path.join(folder, "docs"))]
    return (path for path in paths if _INSTRUCTIONS.fullmatch(os.path.basename(path)))


def named_releases(text: str) -> list[Version]:
    found = _RELEASE.findall(_LINK_TARGET.sub("", text))
    return [(int(major), int(minor)) for major, minor in found]
