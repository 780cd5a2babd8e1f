"""What a module's names stand for, followed from one module of the project to the next.

The interpreter runs the statement that these functions pick. `Exports` follows the same ones
without running anything, for rules that also look at code which never runs.
"""

from typing import NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

from torchlint.ir import nodes
from torchlint.project.imports import MOST_STAR_IMPORTS
from torchlint.project.modules import LoadedModule, Project

Definitions = dict[str, list[nodes.Node]]
_module_definitions: WeakKeyDictionary[LoadedModule, Definitions] = WeakKeyDictionary()


def definitions_in(body: list[nodes.Node], found: Definitions | None = None) -> Definitions:
    """The statements of a module or a class that bind each name."""
    found = {} if found is None else found
    for statement in body:
        if isinstance(statement, nodes.Function | nodes.Class | nodes.Import):
            found.setdefault(statement.name, []).append(statement)
        elif type(statement) is nodes.Assign:
            for target in statement.targets if statement.value else ():
                for part in nodes.children(target) if type(target) is nodes.Display else [target]:
                    if type(part) is nodes.Name:
                        found.setdefault(part.name, []).append(statement)
        elif type(statement) is nodes.AugAssign and type(statement.target) is nodes.Name:
            found.setdefault(statement.target.name, []).append(statement)
        elif isinstance(statement, nodes.If | nodes.Try | nodes.With | nodes.Handler):
            definitions_in(nodes.children(statement), found)
    return found


def definitions_of(module: LoadedModule) -> Definitions:
    if module not in _module_definitions:
        _module_definitions[module] = definitions_in(module.ir.body)
    return _module_definitions[module]


def deciding(statements: list[nodes.Node]) -> nodes.Node | None:
    """The statement that gives a name its value, if one of those that bind it does."""
    if len(statements) == 1:
        return None if type(statements[0]) is nodes.AugAssign else statements[0]
    first = statements[0]
    if type(first) is nodes.Import:
        return first  # the others are fallbacks
    if all(isinstance(statement, nodes.Function | nodes.Class) for statement in statements):
        is_property = type(first) is nodes.Function and any(
            type(decorator) is nodes.Name and decorator.name == "property"
            for decorator in first.decorators
        )
        return first if is_property else statements[-1]
    return None


def star_imports(definitions: Definitions, name: str) -> list[nodes.Import]:
    """The star imports that may give a name, the last one first."""
    stars = [node for node in reversed(definitions.get("*", ())) if type(node) is nodes.Import]
    return [] if name.startswith("_") or len(stars) > MOST_STAR_IMPORTS else stars


def project_module(
    project: Project, importer: LoadedModule, name: str, level: int
) -> LoadedModule | None:
    """The module that an import reads. torch is never the project's."""
    is_torch = not level and name.partition(".")[0] == "torch"
    return None if is_torch else project.import_module(importer, name, level)


def meaning(node: nodes.Import) -> str:
    """The dotted name of what an import binds, with the dots of a relative one."""
    if node.member:
        return "." * node.level + ".".join(filter(None, (node.module, node.member)))
    return node.module if node.aliased else node.name


def dotted_name(node: nodes.Node | None) -> list[str]:
    """The parts of `a.b.c`. Any other expression has none."""
    if type(node) is nodes.Attribute:
        return (owner := dotted_name(node.value)) and [*owner, node.name]
    return [node.name] if type(node) is nodes.Name else []


class Variable(NamedTuple):
    """A name at the top level of one of the project's modules."""

    module: LoadedModule
    name: str


# A text is the dotted name of something from outside the project.
Target: TypeAlias = Variable | LoadedModule | str | None


class Exports:
    def __init__(self, project: Project, skips_fallbacks: bool = False) -> None:
        """`skips_fallbacks` gives None for a name that depends on an `if` or a `try`."""
        self._project, self._skips_fallbacks = project, skips_fallbacks
        self._members: dict[tuple[LoadedModule, str], Target] = {}

    def imported(self, importer: LoadedModule, dotted: str) -> Target:
        """What an imported name, or a chain of its attributes, stands for."""
        name = dotted.lstrip(".")
        level, parts = len(dotted) - len(name), name.split(".")
        # The last part may be a member that has the name of a submodule.
        for count in reversed(range(0 if level else 1, max(len(parts), 1 if level else 2))):
            source = project_module(self._project, importer, ".".join(parts[:count]), level)
            if source is importer and count < len(parts):  # a package takes its own submodule
                return self.attribute(
                    self._project.submodule(source, parts[count]), *parts[count + 1 :]
                )
            if source:
                return self.attribute(source, *parts[count:])
        return None if level else dotted

    def attribute(self, owner: Target, *names: str) -> Target:
        for name in names:
            if type(owner) is LoadedModule:
                is_defined = name in definitions_of(owner)
                submodule = None if is_defined else self._project.submodule(owner, name)
                owner = submodule or self.member(owner, name)
            else:
                owner = f"{owner}.{name}" if type(owner) is str else None
        return owner

    def member(self, module: LoadedModule, name: str) -> Target:
        """What a variable at a module's top level stands for."""
        if (module, name) not in self._members:
            self._members[module, name] = None  # ends a cycle
            self._members[module, name] = self._look_up(module, name)
        return self._members[module, name]

    def _look_up(self, module: LoadedModule, name: str) -> Target:
        definitions = definitions_of(module)
        if name not in definitions:
            stars = star_imports(definitions, name)
            sources = (project_module(self._project, module, s.module, s.level) for s in stars)
            return next(filter(None, (self.member(s, name) for s in sources if s)), None)
        statements = definitions[name]
        if self._skips_fallbacks and not _agree(statements, module):
            return None
        statement = deciding(statements)
        if type(statement) is nodes.Import:
            return self.imported(module, meaning(statement))
        if type(statement) is nodes.Assign and type(statement.targets[0]) is nodes.Name:
            if alias := dotted_name(statement.value):
                if found := self.attribute(self.member(module, alias[0]), *alias[1:]):
                    return found
        return Variable(module, name)


def _agree(statements: list[nodes.Node], module: LoadedModule) -> bool:
    """Whether statements always run and bind the same, like `import torch, torch.nn`."""
    meanings = {meaning(node) if type(node) is nodes.Import else node for node in statements}
    return len(meanings) == 1 and any(node in module.ir.body for node in statements)
