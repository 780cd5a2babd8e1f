"""Whether a condition tests torch's version or features, itself or through what it reads."""

import re
from collections.abc import Iterator
from enum import Flag, auto
from functools import cache

from torchlint.analysis.query.references import PACKAGES, Path, References, meaning
from torchlint.ir import nodes
from torchlint.ir.nodes import Node
from torchlint.knowledge.api import VERSION_TEST
from torchlint.project.exports import Exports
from torchlint.project.index.resolution import Meaning
from torchlint.project.modules import Project

_PROBES = {"hasattr", "getattr", "dir", "signature"}
_VERSION_ATTRIBUTES = {"__version__", "torch_version"}
_RELEASE = re.compile(r"[<>=~ ]*\d+\.\d+\S*")
_PACKAGE = re.compile(rf"(?:{'|'.join(PACKAGES)})(?![\w.])")
# Variables, functions and imports, from a condition to the version that it rests on.
_MOST_STEPS = 8


class _Sign(Flag):
    NONE = 0
    # Either half proves nothing, and `version("torch") >= "2.0"` has both.
    PACKAGE = auto()
    RELEASE = auto()
    TEST = PACKAGE | RELEASE


class VersionTests:
    def __init__(self, references: References, project: Project) -> None:
        self._references, self._project, self._exports = references, project, Exports(project)
        self._references_of = cache(References)
        self._known: dict[tuple[Node, int], _Sign] = {}
        self._attribute_stores = cache(_attribute_stores)

    def is_one(self, test: Node, path: Path) -> bool:
        """`path` leads to the statement or expression that holds the test, and one step further."""
        return self._signs(self._references, test, path, _MOST_STEPS) is _Sign.TEST

    def _signs(self, references: References, expression: Node, path: Path, steps: int) -> _Sign:
        if (expression, steps) not in self._known:
            found = _Sign.NONE
            for node in nodes.walk(expression):
                found |= _own_sign(references, node, path)
                if steps and isinstance(node, nodes.Name | nodes.Attribute):
                    found |= self._behind(references, node, path, steps - 1)
            self._known[expression, steps] = found
        return self._known[expression, steps]

    def _behind(
        self, references: References, node: nodes.Name | nodes.Attribute, path: Path, steps: int
    ) -> _Sign:
        if type(node) is nodes.Name:
            return self._variable(references, node.name, path, steps)
        if dotted := references.name_of(node, path):
            return self._imported(references, dotted, steps)
        found = _Sign.NONE
        for owner in (outer for outer in path if type(outer) is nodes.Class):
            for value in self._attribute_stores(owner).get(node.name, ()):
                found |= self._signs(references, value, path, steps)
        return found

    def _variable(self, references: References, name: str, path: Path, steps: int) -> _Sign:
        bindings = references.bindings(name, path)
        if not bindings:  # a builtin, or from a star import
            is_sought = steps and references.may_be_starred(name, path)
            target = is_sought and self._exports.member(references.module.source.path, name)
            return self._in_project(target, steps) if target and target.path else _by_name(name)
        found = _Sign.NONE
        for binding in bindings:
            if type(binding) is nodes.Assign and binding.value:
                found |= self._signs(references, binding.value, path, steps)
            elif type(binding) is nodes.Import and binding.member:
                found |= self._imported(references, meaning(binding), steps)
            elif type(binding) is nodes.Function and binding.name == name and binding.body:
                inside = (references.module.ir, binding, binding.body[0])
                for part in _deciding(binding):
                    # A helper that only asks whether torch is there may name releases too.
                    sign = self._signs(references, part, inside, steps)
                    found |= _Sign.NONE if sign is _Sign.RELEASE else sign
        return found

    def _in_project(self, variable: Meaning, steps: int) -> _Sign:
        module = None if "." in variable.name else self._project.module_at(variable.path)
        if not (module and module.ir.body):
            return _by_name(variable.name.rpartition(".")[2])
        top = (module.ir, module.ir.body[0])
        return self._variable(self._references_of(module), variable.name, top, steps - 1)

    def _imported(self, references: References, dotted: str, steps: int) -> _Sign:
        if not steps or _is_torch(dotted):
            return _Sign.NONE
        target = self._exports.imported(references.module.source.path, dotted)
        if target and target.path:
            return self._in_project(target, steps)
        name = target.name if target else dotted
        if _is_torch(name):
            return _Sign.NONE if _VERSION_ATTRIBUTES.isdisjoint(name.split(".")) else _Sign.TEST
        return _by_name(name.rpartition(".")[2])


def _own_sign(references: References, node: Node, path: Path) -> _Sign:
    if type(node) is nodes.Attribute and node.name in _VERSION_ATTRIBUTES:
        owner = references.resolved(node.value, path)
        if _is_torch(owner) or (owner is None and node.name == "__version__"):
            return _Sign.TEST
    elif type(node) is nodes.Name and node.name not in _PROBES:
        dotted = references.name_of(node, path)
        if _is_torch(dotted) and not _VERSION_ATTRIBUTES.isdisjoint(str(dotted).split(".")):
            return _Sign.TEST
    elif type(node) is nodes.Literal and type(node.value) is str:
        return _Sign.RELEASE if _RELEASE.fullmatch(node.value) else _Sign.NONE
    elif type(node) is nodes.Display and len(node.items) in (2, 3):
        is_release = all(type(getattr(item, "value", None)) is int for item in node.items)
        return _Sign.RELEASE if is_release else _Sign.NONE
    elif type(node) is nodes.Call and node.arguments:
        first = node.arguments[0].value
        if type(first) is nodes.Literal and _PACKAGE.match(str(first.value)):
            return _Sign.PACKAGE if first.value in PACKAGES else _Sign.TEST
        if nodes.last_name(node.function) in _PROBES:
            return _Sign.TEST if _is_torch(references.resolved(first, path)) else _Sign.NONE
    return _Sign.NONE


def _is_torch(dotted: str | None) -> bool:
    return dotted is not None and dotted.partition(".")[0] in PACKAGES


def _by_name(name: str) -> _Sign:
    """A library's definition cannot be seen, so only its name tells. A wrong guess silences."""
    return _Sign.TEST if VERSION_TEST.search(name) else _Sign.NONE


def _deciding(function: nodes.Function) -> Iterator[Node]:
    for node in nodes.walk(*function.body):
        if type(node) is nodes.Return and node.value:
            yield node.value
        elif type(node) is nodes.If and any(type(n) is nodes.Return for n in node.body):
            yield node.test


def _attribute_stores(owner: nodes.Class) -> dict[str, list[Node]]:
    """What a class gives to each attribute, in its body or in its methods."""
    found: dict[str, list[Node]] = {}
    for node in nodes.walk(*owner.body):
        if type(node) is nodes.Assign and node.value:
            for target in node.targets:
                if type(target) is nodes.Attribute or node in owner.body:
                    found.setdefault(getattr(target, "name", ""), []).append(node.value)
    return found
