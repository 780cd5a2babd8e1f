"""What the check of one file may ask about the rest of its project.

Each question is recorded with its answer, and cached findings hold for as long as the answers do.
To add one, write a method under `@question`. Its arguments are strings, and its answer has a
`repr` that is the same in every run, so it holds no set.
"""

import json
from collections.abc import Callable, Iterable
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

from torchlint.project.index.names import Index, Use
from torchlint.project.index.outline import ANY_NAME, AttributeKind, UseKind
from torchlint.project.index.resolution import Meaning
from torchlint.project.store import digest

Method = TypeVar("Method", bound=Callable[..., object])
_QUESTIONS: dict[str, Callable[..., object]] = {}
# The words of a file that may reach an attribute by a computed name.
_BY_COMPUTED_NAME = (
    *("getattr", "hasattr", "setattr", "delattr", "__dict__", "_modules", "_parameters"),
    *("_buffers", "add_module", "register_module", "register_parameter", "register_buffer"),
)


def question(method: Method) -> Method:
    _QUESTIONS[method.__name__] = method

    @wraps(method)
    def ask(self: "Surroundings", *arguments: Any, **keywords: Any) -> object:
        key = json.dumps([method.__name__, arguments, keywords])
        if key not in self.answers:
            self.answers[key] = method(self, *arguments, **keywords)
        return self.answers[key]

    return cast(Method, ask)


class Surroundings:
    """The project around the file at `path`, with its notebooks and its unsaved texts.

    A dotted name is one from outside the project, such as "torch.nn.DataParallel". One that ends
    in ".*" stands for a package and all that is in it.
    """

    def __init__(self, path: str, make_index: Callable[[], Index]) -> None:
        self.path = path
        self.answers: dict[str, object] = {}
        self._make_index = make_index

    @cached_property
    def _index(self) -> Index:
        return self._make_index()

    @property
    def fingerprint(self) -> str:
        """While this stays the same, so does every answer."""
        return self._index.texts.fingerprint

    def outcome(self, questions: Iterable[str]) -> str:
        """A digest of the answers to recorded questions. They count as asked."""
        answers = []
        for key in questions:
            if key not in self.answers:
                name, arguments, keywords = json.loads(key)
                self.answers[key] = _QUESTIONS[name](self, *arguments, **keywords)
            answers.append(self.answers[key])
        return digest(repr(answers))

    @question
    def importers(self, path: str = "") -> tuple[str, ...]:
        """The other files that import this one, or the one at `path`, themselves."""
        path = path or self.path
        others = {use.path for use in self._index.uses_of_module(path) if use.kind == "import"}
        return tuple(sorted(p for p in others - {path} if path in self._index.imported_files(p)))

    @question
    def runs_with(self, *paths: str) -> bool:
        """Whether some file is or imports both this one and one of these, directly or not."""
        if self.path in paths or not paths:
            return bool(paths)
        programs = [self.path]
        for path in programs:
            # Asked on the way up, since finding a whole library's importers reads all of it.
            if not self._index.reached_from((path,)).isdisjoint(paths):
                return True
            uses = self._index.uses_of_module(path)
            others = {use.path for use in uses if use.kind == "import"}.difference(programs)
            programs += [p for p in sorted(others) if path in self._index.imported_files(p)]
        return False

    @question
    def users(self, name: str, path: str = "") -> tuple[str, ...]:
        """The other files that do more than import `name` of this file, or of that at `path`."""
        path = path or self.path
        uses = self._index.uses_through(name).get(path, ())
        found = {u.path for u in uses if u.kind != "import" and u.name.partition(".")[0] == name}
        return tuple(sorted(found - {path}))

    @question
    def subclasses(self, name: str, path: str = "") -> tuple[Meaning, ...]:
        """The classes of other files that extend this file's class `name`, directly or not."""
        path = path or self.path
        return tuple(sorted(c for c in self._index.subclasses(path, name) if c.path != path))

    @question
    def uses(self, *names: str, kinds: tuple[UseKind, ...]) -> tuple[Use, ...]:
        """Where the project uses these dotted names. An edit that moves a use changes this."""
        return tuple(sorted(self._uses(names, kinds)))

    @question
    def files_using(self, *names: str, kinds: tuple[UseKind, ...]) -> tuple[str, ...]:
        return tuple(sorted({use.path for use in self._uses(names, kinds)}))

    @question
    def files_with_attribute(self, name: str, *kinds: AttributeKind) -> tuple[str, ...]:
        """The files, this one included, that do this to an attribute `name` of any object."""
        words = _BY_COMPUTED_NAME if name == ANY_NAME else (name,)
        found = (self._index.with_attribute(word, name, kind) for word in words for kind in kinds)
        return tuple(sorted(set[str]().union(*found)))

    @question
    def files_with_word(self, word: str) -> tuple[str, ...]:
        """The files, this one included, that have a word anywhere in their text."""
        return tuple(sorted(self._index.holding(word)))

    @question
    def files_defining(self, name: str) -> tuple[str, ...]:
        """The files, this one included, with a function, a method or a class of this name."""
        paths = sorted(self._index.holding(name))
        return tuple(path for path in paths if name in self._index.outline(path).definitions)

    @question
    def is_mentioned(self, name: str) -> bool:
        """Whether another file's code has a variable, an attribute or an import of this name."""
        outlines = map(self._index.outline, sorted(self._index.holding(name) - {self.path}))
        return any(
            any(name in names for names in (outline.variables, *outline.attributes.values()))
            or any(name in imported.split(".") for imported in outline.imports)
            for outline in outlines
        )

    @question
    def decorated_with(self, *words: str) -> tuple[tuple[str, str], ...]:
        """The decorated definitions that have one of these words as a name or in a decorator."""
        return tuple(sorted(set[tuple[str, str]]().union(*map(self._index.decorated_with, words))))

    @question
    def words_in_code(self, *words: str) -> tuple[str, ...]:
        return tuple(word for word in words if self._index.holding(word))

    def _uses(self, names: Iterable[str], kinds: Iterable[UseKind]) -> set[Use]:
        found = set()
        for name in names:
            stem = name.removesuffix(".*")
            word = stem.rpartition(".")[2]
            if not self._index.holding(stem.partition(".")[0]):
                continue
            if stem == name and set(kinds) == {"assign"}:
                candidates = self._index.assignments_to(word)
            else:
                candidates = self._index.uses_through(word, set(kinds) == {"subclass"}).get("", [])
            for use in candidates:
                is_under = stem != name and use.name.startswith(f"{stem}.")
                if use.kind in kinds and (use.name == stem or is_under):
                    found.add(use)
        return found
