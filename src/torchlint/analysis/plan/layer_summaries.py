"""Running code from recipes alone, on a machine of its own, and remembering what came of it.

An outcome depends on nothing but the recipes and the files that were read. So no entry's result
depends on which other asked first, and one file's work serves the next.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from torchlint.analysis.interpret import scopes
from torchlint.analysis.interpret.interpreter import Interpreter
from torchlint.analysis.model.events import Journal
from torchlint.analysis.model.frames import Frame
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.plan.recipes import Recipe
from torchlint.core import reads
from torchlint.project.imports import Lookup
from torchlint.project.modules import LoadedModule, Project

T = TypeVar("T")
# The recipe of a class or a function, and those of the calls that are made.
Script = tuple[Recipe, ...]
Summariser = Callable[[Machine, "LayerSummaries", Script], T]


@dataclass(frozen=True, slots=True)
class _Remembered:
    outcome: Any
    lookups: dict[Lookup, str | None]
    digest: str
    parts: reads.Reads


_remembered: WeakKeyDictionary[LoadedModule, dict[object, _Remembered]] = WeakKeyDictionary()


class LayerSummaries:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._current: dict[Script, _Remembered] = {}  # known to hold for the files as they are
        self._running: set[Recipe] = set()

    def outcome(self, home: LoadedModule, script: Script, summarise: Summariser[T]) -> T | None:
        """The summary of a script whose code is in `home`, or None if that is being summarised."""
        if script[0] in self._running:
            return None
        found = self._current.get(script)
        if found is None:
            earlier, key = _remembered.setdefault(home, {}), (self._project.libraries, script)
            found = earlier.get(key)
            if not found or self._project.outcome(list(found.lookups)) != found.digest:
                found = earlier[key] = self._run(home, script, summarise)
            self._current[script] = found
        # The findings of whoever asks depend on these imports too.
        self._project.lookups.update(found.lookups)
        reads.note(found.parts)
        outcome: T = found.outcome
        return outcome

    def _run(self, home: LoadedModule, script: Script, summarise: Summariser[T]) -> _Remembered:
        project, outer = self._project, self._project.lookups
        project.lookups = {}
        self._running.add(script[0])
        try:
            m = Interpreter(home, project, Journal())
            m.frame = Frame(scopes.module_scope(m, m.module), in_project=True)
            with reads.recording() as parts:
                outcome = summarise(m, self, script)
            digest = project.outcome(list(project.lookups))
            return _Remembered(outcome, project.lookups, digest, parts)
        finally:
            self._running.remove(script[0])
            project.lookups = outer
