"""Telling code that is kept for other versions of torch from code that is meant for all."""

from collections.abc import Collection
from itertools import pairwise

from torchlint.analysis.query.references import Path, Reference, References
from torchlint.analysis.query.version_tests import VersionTests
from torchlint.ir import nodes
from torchlint.ir.nodes import Node
from torchlint.project.modules import Project

_MISSING_API = {"ImportError", "ModuleNotFoundError", "AttributeError", "TypeError"}
_ANYTHING = {"Exception", "BaseException"}


def plain_references(
    references: References, project: Project, names: Collection[str]
) -> list[Reference]:
    """The references to these names, less fallbacks and the names that the project patches."""
    fallbacks, around = _Fallbacks(references, project), project.around(references.module.source)
    return [
        reference
        for reference in references.to(names)
        if not fallbacks.covers(reference)
        and not around.files_using(reference.name, kinds=("assign",))
    ]


class _Fallbacks:
    def __init__(self, references: References, project: Project) -> None:
        self._references = references
        self._version_tests = VersionTests(references, project)
        self._in_block: dict[Node, set[Node]] = {}

    def covers(self, reference: Reference) -> bool:
        """Whether a test of torch's version or features, or a `try`, decides if it is reached."""
        is_imported_by_name = type(reference.node) is nodes.Name
        return self._is_guarded(reference.path) or (
            is_imported_by_name and self._is_guarded(self._references.path_to(reference.origin))
        )

    def _is_guarded(self, path: Path) -> bool:
        for depth, (outer, inner) in enumerate(pairwise(path), 2):
            if type(outer) is nodes.Try and _expects_failure(outer, inner):
                return True
            test = _test(outer, inner)
            if test and self._version_tests.is_one(test, path[:depth]):
                return True
            if outer not in self._in_block:
                self._in_block[outer] = self._guarded_by_neighbours(outer, path[: depth - 1])
            if inner in self._in_block[outer]:
                return True
        return False

    def _guarded_by_neighbours(self, outer: Node, path: Path) -> set[Node]:
        """What follows a test that returns, and the defaults that a test replaces."""
        found: set[Node] = set()
        parts = nodes.children(outer)
        for index, part in enumerate(parts):
            if type(part) is not nodes.If:
                continue
            returns = bool(part.body) and type(part.body[-1]) is nodes.Return
            replaces = index > 0 and _replaces(part, parts[index - 1])
            if (returns or replaces) and self._version_tests.is_one(part.test, (*path, part)):
                if replaces:
                    found.add(parts[index - 1])
                if returns and part in getattr(outer, "body", ()):
                    return found | set(parts[index + 1 :])
        return found


def _expects_failure(statement: nodes.Try, inner: Node) -> bool:
    # A long block under `except Exception` is not waiting for one call to fail.
    is_probe = len(statement.body) <= 2 or type(inner) is nodes.Import
    expected = _MISSING_API | _ANYTHING if is_probe else _MISSING_API
    if is_probe and inner in statement.body:
        expected = expected | {"RuntimeError"}  # what the removed functions raise
    return inner not in statement.final and any(
        not expected.isdisjoint(nodes.names_in(handler.caught)) if handler.caught else is_probe
        for handler in statement.handlers
    )


def _test(outer: Node, inner: Node) -> Node | None:
    """The condition of `outer` that decides whether its part `inner` counts."""
    if type(outer) is nodes.Boolean:
        return outer.left if inner is outer.right else None
    return outer.test if isinstance(outer, nodes.If | nodes.Conditional) else None


def _replaces(branch: nodes.If, default: Node) -> bool:
    assigned = (nodes.names_in(n.targets[0]) for n in branch.body if type(n) is nodes.Assign)
    return type(default) is nodes.Assign and nodes.names_in(default.targets[0]) in assigned
