"""Names that torch or torchvision has removed, deprecated or never made public, from `api.tsv`.

Tests hold every row to the installed torch, and `python -m tools.api_table`
lists the deprecations that it lacks.
"""

import os
import re
from dataclasses import dataclass
from functools import cache

from torchlint.core.environment import Version


@dataclass(frozen=True, slots=True)
class OldName:
    name: str
    # "removed", "deprecated" (it warns), "superseded" (only its documentation says so), "private"
    status: str
    # Releases are those of the name's own package.
    # The release that gave it that status, and the first with the replacement. None if very old.
    since: Version | None
    replacement: str
    available: Version | None
    # The key in `rules.api.rewrites.REWRITES` of an exact rewrite, or "".
    rewrite: str
    # What else a message must say: how the replacement differs, or what to do without one.
    note: str
    # For a deprecated name, the release that has since removed it.
    removed: Version | None
    # Or a release in which it no longer warns.
    restored: Version | None

    @property
    def package(self) -> str:
        return "torchvision" if self.name.startswith("torchvision.") else "torch"


# These were functions, and are now modules.
GONE_AS_FUNCTIONS = frozenset({"torch.fft"})
# The last part of a name by which another library offers a test of torch's version.
VERSION_TEST = re.compile(
    r"(torch|\bpt|\btv)\w*ver(sion)?(?![a-z])|version\w*torch"
    r"|torch\w*_(?:[gl][et]q?_|greater|less|at_least|\d)",
    re.IGNORECASE,
)


def _version(text: str) -> Version | None:
    major, _, minor = text.partition(".")
    return (int(major), int(minor)) if text else None


@cache
def old_names() -> list[OldName]:
    with open(os.path.join(os.path.dirname(__file__), "api.tsv"), encoding="utf-8") as file:
        rows = [(line.split("\t") + [""] * 6)[:9] for line in file.read().splitlines()[1:]]
    return [
        OldName(
            name, kind, _version(since), new, _version(first), rewrite, note, *map(_version, ends)
        )
        for name, kind, since, new, first, rewrite, note, *ends in rows
    ]


def first_torch(torchvision: Version) -> Version:
    """Since 0.4, each torchvision requires one release of torch. 0.4 itself served two."""
    _, minor = torchvision
    return (2, minor - 15) if minor >= 15 else (1, 2 if minor == 4 else minor - 1)
