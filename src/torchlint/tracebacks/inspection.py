"""Asking the analysis of the files nearest to a log what no rule asks."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import TypeVar

from torchlint.core.environment import Environment
from torchlint.engine.reports import Report
from torchlint.engine.selection import UNCHECKED_FILES
from torchlint.engine.stack import on_deep_stack
from torchlint.project.modules import Project
from torchlint.rules.context import Context
from torchlint.source.decoding import read_source
from torchlint.source.errors import SourceError
from torchlint.tracebacks.nearness import Route

T = TypeVar("T")
# They are analysed again, in one process and without the cache.
MOST_FILES = 40


def ask_nearest(
    reports: Sequence[Report], route: Route, question: Callable[[Context], Iterable[T]]
) -> list[T]:
    sound = [
        report.target
        for report in reports
        if not any(found.code.startswith(UNCHECKED_FILES) for found in report.diagnostics)
    ]
    nearest = sorted(sound, key=lambda target: route.nearness_of_file(target.path))[:MOST_FILES]
    project_with = cache(Project)
    answers: list[T] = []

    def ask_each() -> None:
        for target in nearest:
            project = project_with(target.settings.limits)
            project.begin_file()
            with suppress(SourceError):
                module = project.load(read_source(target.path, project.limits))
                answers.extend(question(Context(module, project, Environment())))

    on_deep_stack(ask_each)
    return answers
