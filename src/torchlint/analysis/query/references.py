"""Where a file uses the names that it imports from torch, whether or not that code ever runs.

The IR lists where each imported name is spelled, and is entered only where a rule asks for one.
"""

import builtins
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise

from torchlint.ir import nodes
from torchlint.ir.bindings import bound_by
from torchlint.ir.nodes import Node
from torchlint.project.exports import Exports
from torchlint.project.modules import LoadedModule, Project

PACKAGES = frozenset({"torch", "torchvision", "functorch"})
_CALLED = re.compile(r"[\s\\)]*\(")
_BUILTINS = frozenset(dir(builtins))
# A node and its ancestors, the module first.
Path = tuple[Node, ...]
_BLOCKS: dict[type, tuple[str, ...]] = {
    nodes.Function: ("body",),
    nodes.Class: ("body",),
    nodes.If: ("body", "otherwise"),
    nodes.For: ("body", "otherwise"),
    nodes.While: ("body", "otherwise"),
    nodes.With: ("body",),
    nodes.Try: ("body", "handlers", "otherwise", "final"),
    nodes.Handler: ("body",),
}


@dataclass(frozen=True, slots=True)
class Reference:
    name: str  # in full, such as "torch.nn.init.normal"
    path: Path  # to the expression or the import that stands for the name
    origin: nodes.Import
    is_reexported: bool = False  # the import is from a module of the project, which passes it on

    @property
    def node(self) -> Node:
        return self.path[-1]

    @property
    def parent(self) -> Node:
        return self.path[-2]

    @property
    def call(self) -> nodes.Call | None:
        parent = self.parent
        return parent if type(parent) is nodes.Call and parent.function is self.node else None


class References:
    def __init__(self, module: LoadedModule, project: Project | None = None) -> None:
        """Without a project, only the file's own imports from torch count."""
        self.module, self._root = module, module.ir
        self._exports = project and Exports(project)
        self._members = cache(lambda owner, field: set(getattr(owner, field)))
        self._import_paths: dict[nodes.Import, Path] = {}
        self._scopes: dict[Node, dict[str, list[Node]]] = {}

    def to(self, names: Collection[str]) -> list[Reference]:
        """The imports and uses of these names. A dotted chain gives only the longest in it."""
        spelled = self._spelled
        offsets = {at for name in names if name in spelled for at in spelled[name]}
        paths = _leaves((self._root,), sorted(offsets)) if offsets else ()
        found = [reference for path in paths if (reference := self._longest(path, names))]
        return found + [reference for reference in self._reexported if reference.name in names]

    def calls(self, *names: str) -> Iterator[tuple[Reference, nodes.Call]]:
        return ((found, found.call) for found in self.to(names) if found.call)

    def spelled_under(self, package: str) -> list[str]:
        """The names in a package that the file may use, for a rule that cannot list them all."""
        names = [*self._spelled, *(reference.name for reference in self._reexported)]
        return [name for name in names if name.startswith(f"{package}.")]

    def name_of(self, node: Node, path: Path) -> str | None:
        """The dotted name of an expression in the scope where `path` ends."""
        if type(node) is nodes.Attribute:
            owner = self.name_of(node.value, path)
            return owner and f"{owner}.{node.name}"
        origin = self.origin(node.name, path) if type(node) is nodes.Name else None
        return meaning(origin) if origin else None

    def resolved(self, node: Node, path: Path) -> str | None:
        """An expression's dotted name, by way of the project's modules that pass the name on."""
        dotted, parts, here = self.name_of(node, path), dotted_name(node), self.module.source.path
        found = None
        if self._exports and dotted:
            found = self._exports.imported(here, dotted)
        elif self._exports and parts and self.may_be_starred(parts[0], path):
            found = self._exports.member(here, ".".join(parts))
        return found.name if found and not found.path else dotted

    def may_be_starred(self, name: str, path: Path) -> bool:
        """Whether a star import is all that could bind a variable."""
        is_unbound = name not in _BUILTINS and not self.bindings(name, path)
        return is_unbound and "*" in self._bound_in(self._root)

    @cached_property
    def _reexported(self) -> list[Reference]:
        """The uses of torch's names by way of the project's own modules."""
        exports, source = self._exports, self.module.source
        if not exports:
            return []
        starts, others = [], [node for node in self.imports if not _is_from_torch(node)]
        for chain, offsets, dotted in self._chains(others):
            # A bare name counts only if it is called, so that no module is read for an annotation.
            if "." in chain or any(_CALLED.match(source.text, at + len(chain)) for at in offsets):
                target = exports.imported(source.path, dotted)
                if target and not target.path and target.name.partition(".")[0] in PACKAGES:
                    starts += offsets
        star = next((node for node in others if node.name == "*"), None)
        starts += [
            node.function.start
            for node in (nodes.find(nodes.Call, self._root) if star else ())
            if (parts := dotted_name(node.function)) and parts[0] not in self._bound_in(self._root)
        ]
        found = []
        for path in _leaves((self._root,), sorted(set(starts))):
            variable = getattr(path[-1], "name", "")
            while type(path[-2]) is nodes.Attribute:
                path = path[:-1]
            name = self.resolved(path[-1], path)
            if name and name.partition(".")[0] in PACKAGES:
                origin = self.origin(variable, path) or star
                if origin and not _is_from_torch(origin):
                    found.append(Reference(name, path, origin, is_reexported=True))
        return found

    def origin(self, name: str, path: Path) -> nodes.Import | None:
        """The import that gives a variable its value, unless something else may."""
        found = [node for node in self.bindings(name, path) if not _is_placeholder(node)]
        imports = [node for node in found if type(node) is nodes.Import]
        is_certain = len(imports) == len(found) and len(set(map(meaning, imports))) == 1
        return imports[0] if is_certain else None

    def bindings(self, name: str, path: Path) -> list[Node]:
        """What binds a variable, in the nearest scope that does."""
        is_innermost = True
        for scope, inner in reversed(list(pairwise(path))):
            if type(scope) is nodes.Comprehension:
                if any(name in bound_by(clause) for clause in scope.clauses):
                    return [scope]
            elif isinstance(scope, nodes.Module | nodes.Function | nodes.Class):
                # Decorators, defaults and bases belong to the scope outside.
                if scope is not self._root and inner not in self._members(scope, "body"):
                    continue
                if is_innermost or type(scope) is not nodes.Class:
                    if found := self._bound_in(scope).get(name):
                        return found
                    if type(scope) is nodes.Function and name in scope.bound:
                        return [scope]
                is_innermost = False
        return []

    def spelling(self, name: str, at: Reference) -> str | None:
        """How to write a dotted name there, with imports that are sure to have run."""
        found = [
            node
            for node, owner in self.imports.items()
            if f"{name}.".startswith(f"{meaning(node)}.")
            and node.start < at.node.start
            and (node is at.origin or self._runs_before(node, owner, at))
            and self.origin(node.name, at.path)
            and node in self.bindings(node.name, at.path)
        ]
        if not found:
            return None
        best = max(found, key=lambda node: (node.name == at.origin.name, len(meaning(node))))
        return best.name + name[len(meaning(best)) :]

    def path_to(self, node: nodes.Import) -> Path:
        if not self._import_paths:
            paths = _leaves((self._root,), sorted(each.start for each in self.imports))
            self._import_paths = {p[-1]: p for p in paths if type(p[-1]) is nodes.Import}
        return self._import_paths[node]

    @cached_property
    def imports(self) -> dict[nodes.Import, Node]:
        """Every import, and the statement or module that holds it."""
        found: dict[nodes.Import, Node] = {}
        pending: list[tuple[Node, list[Node]]] = [(self._root, self._root.body)]
        for owner, block in pending:
            for node in block:
                if type(node) is nodes.Import:
                    found[node] = owner
                elif type(node) in _BLOCKS:
                    pending += [(node, getattr(node, field)) for field in _BLOCKS[type(node)]]
        return found

    def _runs_before(self, node: nodes.Import, owner: Node, at: Reference) -> bool:
        blocks = (self._members(owner, field) for field in _BLOCKS.get(type(owner), ("body",)))
        return any(
            node in block and not block.isdisjoint((*at.path, at.origin)) for block in blocks
        )

    @cached_property
    def _spelled(self) -> dict[str, list[int]]:
        """Where each dotted name may be spelled, with no regard to scopes."""
        found: dict[str, list[int]] = defaultdict(list)
        imports = list(filter(_is_from_torch, self.imports))
        for node in imports:
            for name in _prefixes(_imported(node)):
                found[name].append(node.start)
        for _, offsets, dotted in self._chains(imports):
            for name in _prefixes(dotted):
                found[name] += offsets
        return found

    def _chains(self, imports: Iterable[nodes.Import]) -> Iterator[tuple[str, list[int], str]]:
        """Each chain that one of these imports may bind, where it starts, and its dotted name."""
        meanings: dict[str, dict[str, None]] = defaultdict(dict)
        for node in imports:
            meanings[node.name][meaning(node)] = None
        for chain, offsets in zip(self._root.chains, self._root.chain_starts, strict=True):
            variable, dot, rest = chain.partition(".")
            for dotted in meanings.get(variable, ()):
                yield chain, offsets, dotted + dot + rest

    def _longest(self, path: Path, names: Collection[str]) -> Reference | None:
        leaf = path[-1]
        if type(leaf) is nodes.Import:
            imported = [name for name in _prefixes(_imported(leaf)) if name in names]
            return Reference(imported[-1], path, leaf) if imported else None
        origin = self.origin(leaf.name, path) if type(leaf) is nodes.Name else None
        if origin is None:
            return None
        name = meaning(origin)
        found = Reference(name, path, origin) if name in names else None
        while type(parent := path[-2]) is nodes.Attribute:
            name, path = f"{name}.{parent.name}", path[:-1]
            if name in names:
                found = Reference(name, path, origin)
        return found

    def _bound_in(
        self, scope: nodes.Module | nodes.Function | nodes.Class
    ) -> dict[str, list[Node]]:
        if scope not in self._scopes:
            found = self._scopes[scope] = defaultdict(list)
            pending = [*getattr(scope, "parameters", ()), *scope.body]
            for node in pending:
                for name in (*bound_by(node), *getattr(node, "outer", ())):
                    found[name].append(node)
                if not isinstance(node, nodes.Function | nodes.Class):
                    for field in _BLOCKS.get(type(node), ()):
                        pending += getattr(node, field)
        return self._scopes[scope]


def meaning(node: nodes.Import) -> str:
    """The dotted name of what an import binds, with the dots of a relative one."""
    if node.member:
        return "." * node.level + ".".join(filter(None, (node.module, node.member)))
    return node.module if node.aliased else node.name


def dotted_name(node: Node | None) -> list[str]:
    """The parts of `a.b.c`. Any other expression has none."""
    if type(node) is nodes.Attribute:
        return (owner := dotted_name(node.value)) and [*owner, node.name]
    return [node.name] if type(node) is nodes.Name else []


def _is_from_torch(node: nodes.Import) -> bool:
    return not node.level and node.module.partition(".")[0] in PACKAGES


def _imported(node: nodes.Import) -> str:
    return meaning(node) if node.member else node.module


def _prefixes(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[:count]) for count in range(2, len(parts) + 1)]


def _is_placeholder(node: Node) -> bool:
    """`torch = None`, for when an import fails."""
    return (
        type(node) is nodes.Assign
        and type(node.value) is nodes.Literal
        and node.value.value is None
    )


def _leaves(path: Path, offsets: list[int]) -> Iterator[Path]:
    """The paths to the names and imports that start at these sorted offsets."""
    for child in nodes.children(path[-1]):
        decorators = getattr(child, "decorators", None)
        index = bisect_left(offsets, (decorators[0] if decorators else child).start)
        if index < len(offsets) and offsets[index] < _end(child):
            if not isinstance(child, nodes.Name | nodes.Import):
                yield from _leaves((*path, child), offsets)
            elif offsets[index] == child.start:
                yield (*path, child)


def _end(node: Node) -> int:
    """Definitions span only their names, and a `case` only itself."""
    end = node.end
    while isinstance(node, nodes.Function | nodes.Class | nodes.If):
        if not (parts := nodes.children(node)):
            break
        node = parts[-1]
        end = max(end, node.end)
    return end
