"""The order in which files are checked, which decides how often each is parsed."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

from torchlint.engine.reports import Target
from torchlint.project.importers import module_name
from torchlint.source.decoding import read_bytes
from torchlint.source.errors import SourceError

# The analysis seldom looks behind a star import. A wrong guess only costs a second parse.
IMPORT_LINE = re.compile(rb"\n *(?:from|import) ([^\n*]*)(?=\n)")
WORD = re.compile(rb"\w+")


@dataclass(frozen=True, slots=True)
class Step:
    index: int
    target: Target
    size: int
    seems_imported: bool  # by another file of the run


def plan(targets: Mapping[int, Target]) -> list[Step]:
    """Importers first, as only a module that has been imported is stored for other workers.

    Then small files last, so that no worker is left with a large one while the others idle.
    """
    sizes, imported = {}, set[bytes]()
    for index, target in targets.items():
        content = _content(target)
        sizes[index] = len(content)
        imported.update(WORD.findall(b" ".join(IMPORT_LINE.findall(b"\n" + content))))
    steps = [
        Step(index, target, sizes[index], os.fsencode(module_name(target.path)) in imported)
        for index, target in targets.items()
    ]
    return sorted(steps, key=lambda step: (step.seems_imported, -step.size))


def _content(target: Target) -> bytes:
    if target.content is not None:
        return target.content
    try:
        return read_bytes(target.path, target.settings.limits)
    except SourceError:
        return b""
