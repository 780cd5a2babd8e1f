"""The order in which files are analysed, which decides how often each is parsed."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

from torchlint.engine.analyses import Analysis, Job
from torchlint.engine.checker import Batch
from torchlint.project.index.words import imports_in
from torchlint.project.layout import module_name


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

    Then small files last, so that no worker is left with a large one while the others idle. Folders
    take turns, or two workers would parse the same imports at the same time.
    """
    jobs = []
    for index, (batch, analyses) in enumerate(zip(batches, cached, strict=True)):
        done = {analysis.path for analysis in analyses}
        jobs += [(index, job) for path, job in batch.jobs.items() if path not in done]
    # Parsing here would keep the workers waiting, and a wrong guess only costs a second parse.
    names = (name for _, job in jobs for name in imports_in(job.source.text) if "*" not in name)
    imported = {word for name in names for word in name.split(".")}
    tasks = [Task(index, job, module_name(job.source.path) in imported) for index, job in jobs]
    tasks.sort(key=lambda task: (task.seems_imported, -task.size))
    counters: defaultdict[object, Iterator[int]] = defaultdict(count)
    turns = {id(t): next(counters[t.seems_imported, os.path.dirname(t.path)]) for t in tasks}
    return sorted(tasks, key=lambda task: (task.seems_imported, turns[id(task)]))
