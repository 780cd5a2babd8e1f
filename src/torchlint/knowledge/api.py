"""Names that torch has removed, deprecated or never made public, read from `api.tsv`.

`tests/test_api_rules.py` holds every row to the installed torch.
"""

import os
from dataclasses import dataclass
from functools import cache

from torchlint.core.environment import Version


@dataclass(frozen=True, slots=True)
class OldName:
    name: str
    # "removed", "deprecated" (it warns), "superseded" (only its documentation says so), "private"
    status: str
    # The release that gave it that status, and the first with the replacement. None if very old.
    since: Version | None
    replacement: str
    available: Version | None
    # The key in `rules.api.rewrites.REWRITES` of an exact rewrite, or "".
    rewrite: str
    # What else a message must say: how the replacement differs, or what to do without one.
    note: str


def _version(text: str) -> Version | None:
    major, _, minor = text.partition(".")
    return (int(major), int(minor)) if text else None


@cache
def old_names(status: str) -> dict[str, OldName]:
    with open(os.path.join(os.path.dirname(__file__), "api.tsv"), encoding="utf-8") as file:
        rows = [(line.split("\t") + [""] * 4)[:7] for line in file.read().splitlines()[1:]]
    return {
        name: OldName(name, status, _version(since), new, _version(available), rewrite, note)
        for name, kind, since, new, available, rewrite, note in rows
        if kind == status
    }
