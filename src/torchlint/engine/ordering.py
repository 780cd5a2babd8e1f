"""The order in which files are analysed, which decides how often each is parsed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from torchlint.engine.analyses import Analysis, Job
from torchlint.engine.checker import Batch
from torchlint.project.layout import module_name

WORD = re.compile(r"\w+")
# Parsing here would keep the workers waiting, and a wrong guess only costs a second parse.
IMPORT = re.compile(r"\b(?:from[ \t]+[\w.]+[ \t]+)?import[ \t]*(?:\([^)]*\)|[^\r\n]*)")


@dataclass(frozen=True, slots=True)
class Task:
    batch: int
    job: Job
    seems_imported: bool  # by another file of the run

    @property
    def path(self) -> str:
        return self.job.source.path

    @property
    def size(self) -> int:
        return len(self.job.source.text)


def plan(batches: Sequence[Batch], cached: Sequence[Sequence[Analysis]]) -> list[Task]:
    """Importers first, as only a module that has been imported is stored for other workers.

    Then small files last, so that no worker is left with a large one while the others idle.
    """
    jobs, imported = [], set[str]()
    for index, (batch, analyses) in enumerate(zip(batches, cached, strict=True)):
        done = {analysis.path for analysis in analyses}
        jobs += [(index, job) for path, job in batch.jobs.items() if path not in done]
    for _, job in jobs:
        for statement in IMPORT.findall(job.source.text):
            # The analysis seldom looks behind a star import.
            imported.update(() if "*" in statement else WORD.findall(statement))
    tasks = [Task(index, job, module_name(job.source.path) in imported) for index, job in jobs]
    return sorted(tasks, key=lambda task: (task.seems_imported, -task.size))
