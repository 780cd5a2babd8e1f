"""The order in which files are checked, which decides how often each is parsed."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from torchlint.engine.reports import Target
from torchlint.project.index.fragments import import_statements
from torchlint.project.layout import module_name
from torchlint.source.decoding import read_bytes
from torchlint.source.errors import SourceError

WORD = re.compile(r"\w+")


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
    sizes, imported = {}, set[str]()
    for index, target in targets.items():
        content = _content(target)
        sizes[index] = len(content)
        # Parsing here would keep the workers waiting, and a wrong guess only costs a second parse.
        for statement in import_statements(content.decode(errors="replace")):
            # The analysis seldom looks behind a star import.
            imported.update(() if "*" in statement else WORD.findall(statement))
    steps = [
        Step(index, target, sizes[index], module_name(target.path) in imported)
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
