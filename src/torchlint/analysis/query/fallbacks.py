"""Telling code that is kept for other versions of torch from code that is meant for all."""

import re
from itertools import pairwise

from torchlint.analysis.query.references import Path, Reference, References
from torchlint.ir import nodes
from torchlint.ir.nodes import Node

_MISSING_API = {"ImportError", "ModuleNotFoundError", "AttributeError", "TypeError"}
_ANYTHING = {"Exception", "BaseException"}
# Libraries import their version tests, so only the name tells. A wrong guess only silences.
_VERSION_TEST = re.compile(
    r"__version__|(torch|\bpt|\btv)\w*ver|version\w*torch"
    r"|torch\w*_(?:[gl][et]q?_|greater|less|at_least|\d)",
    re.IGNORECASE,
)
_PROBES = {"hasattr", "getattr", "dir", "signature"}


def is_fallback(references: References, reference: Reference) -> bool:
    """Whether a test of torch's version or features, or a `try`, decides if it is reached."""
    origin = reference.origin
    is_imported_by_name = type(reference.node) is nodes.Name
    return _is_guarded(references, reference.path) or (
        is_imported_by_name and _is_guarded(references, references.path_to(origin))
    )


def _is_guarded(references: References, path: Path) -> bool:
    for outer, inner in pairwise(path):
        if type(outer) is nodes.Try and _expects_failure(outer, inner):
            return True
        if any(_tests_torch(references, test, path) for test in _tests(outer, inner)):
            return True
    return False


def _expects_failure(statement: nodes.Try, inner: Node) -> bool:
    # A long block under `except Exception` is not waiting for one call to fail.
    is_probe = len(statement.body) <= 2 or type(inner) is nodes.Import
    expected = _MISSING_API | _ANYTHING if is_probe else _MISSING_API
    if is_probe and inner in statement.body:
        expected = expected | {"RuntimeError"}  # what the removed functions raise
    return inner not in statement.final and any(
        not expected.isdisjoint(_words(handler.caught)) if handler.caught else is_probe
        for handler in statement.handlers
    )


def _tests(outer: Node, inner: Node) -> list[Node]:
    """The conditions in `outer` that decide whether its part `inner` counts."""
    if type(outer) is nodes.Boolean:
        return [outer.left] if inner is outer.right else []
    tests = [outer.test] if isinstance(outer, nodes.If | nodes.Conditional) else []
    for earlier in getattr(outer, "body", ()):
        if earlier is inner:
            break
        if type(earlier) is nodes.If and earlier.body and type(earlier.body[-1]) is nodes.Return:
            tests.append(earlier.test)
    if type(inner) is nodes.Assign:
        # A default, which the next statement may replace.
        for statement, following in pairwise(nodes.children(outer)):
            if statement is inner and type(following) is nodes.If:
                assigned = _words(inner.targets[0])
                if any(
                    type(other) is nodes.Assign and _words(other.targets[0]) == assigned
                    for other in following.body
                ):
                    tests.append(following.test)
    return tests


def _tests_torch(references: References, test: Node, path: Path, depth: int = 2) -> bool:
    if any(map(_VERSION_TEST.search, _words(test))):
        return True
    for node in nodes.walk(test):
        if type(node) is nodes.Call and node.arguments and _PROBES & _words(node.function):
            if "torch" in (references.name_of(node.arguments[0].value, path) or ""):
                return True
        elif type(node) is nodes.Name and depth:
            for flag in references.bindings(node.name, path):
                if type(flag) is nodes.Assign and flag.value:
                    if _tests_torch(references, flag.value, path, depth - 1):
                        return True
    return False


def _words(expression: Node) -> set[str]:
    parts = nodes.walk(expression)
    return {part.name for part in parts if isinstance(part, nodes.Name | nodes.Attribute)}
