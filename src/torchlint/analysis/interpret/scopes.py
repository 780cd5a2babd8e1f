"""Look names up, through enclosing functions, modules and imports."""

import builtins
from dataclasses import dataclass

from torchlint.analysis.interpret.definitions import deciding, definitions_of, star_imports
from torchlint.analysis.model.events import Capture, Event
from torchlint.analysis.model.frames import Frame, Scope
from torchlint.analysis.model.logic import TRUE
from torchlint.analysis.model.machine import Machine, State
from torchlint.analysis.model.placement import NO_REGION
from torchlint.analysis.model.values import (
    Choice,
    Const,
    External,
    Function,
    Mapping,
    Namespace,
    Sequence,
    Unknown,
    Value,
)
from torchlint.analysis.semantics.conditions import changeable
from torchlint.ir import nodes
from torchlint.knowledge.libraries import unread_name
from torchlint.knowledge.training import BUILT_ON_TORCH
from torchlint.project.imports import MOST_STAR_IMPORTS
from torchlint.project.modules import LoadedModule

_BUILTINS = frozenset(dir(builtins))


def module_scope(m: Machine, module: LoadedModule) -> Scope:
    if module not in m.module_scopes:
        m.journal.modules[module] = None
        m.module_scopes[module] = Scope(module, None, TRUE, 0, {}, definitions_of(module))
    return m.module_scopes[module]


def in_frame(m: Machine, frame: Frame, path: int, grad: int = TRUE) -> "_Restorer":
    """For a `with`: run code that really ran earlier, apart from whatever is running now."""
    restorer = _Restorer(m, m.snapshot())
    m.restore((frame, path, grad, None, 0, (), NO_REGION, False))
    return restorer


@dataclass(slots=True)
class _Restorer:
    """Puts the machine's state back. A class, since `contextmanager` adds calls to a hot path."""

    m: Machine
    state: State

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self.m.restore(self.state)


def member(m: Machine, scope: Scope, name: str) -> Value | None:
    """A name of a module or a class, whose definition runs if it has not yet."""
    found = scope.variables.get(name)
    if found is not None or scope.definitions is None:
        return found
    statements = scope.definitions.get(name)
    if not statements:
        return _from_star_imports(m, scope, name) if "*" in scope.definitions else None
    statement = deciding(statements)
    if type(statement) is nodes.Function:
        return scope.variables.setdefault(name, Function(statement, scope))
    scope.variables[name] = Unknown()  # also ends a cycle
    if statement:
        frame = Frame(scope, m.is_project_module(scope.module), depth=m.frame.depth)
        with in_frame(m, frame, scope.born):
            m.execute([statement])
        value = scope.variables[name]
        # Any code may have changed it since.
        if type(value) is Const and (value.value is None or type(value.value) is bool):
            scope.variables[name] = changeable(value)
        elif type(value) is Mapping or (type(value) is Sequence and not value.items):
            value.exact, value.time = False, scope.time
    return scope.variables[name]


def _from_star_imports(m: Machine, scope: Scope, name: str) -> Value | None:
    definitions = scope.definitions or {}
    stars = star_imports(definitions, name)
    if len(definitions["*"]) > MOST_STAR_IMPORTS and not name.startswith("_"):
        m.budget.note(f"`{name}` lies behind too many star imports")
    if not stars or (name, "*") in scope.variables:
        return None
    scope.variables[name, "*"] = Unknown()  # ends a cycle, and remembers a miss
    for statement in stars:
        source = _source(m, scope, statement.module, statement.level)
        if type(source) is Namespace and (found := member(m, source.scope, name)):
            scope.variables[name] = found
            return found
        if type(source) is not Namespace and m.knows(f"{statement.module}.{name}"):
            scope.variables[name] = m.external(f"{statement.module}.{name}")
            return scope.variables[name]
    return None


def load_name(m: Machine, node: nodes.Name) -> Value:
    name = node.name
    scope: Scope | None = m.frame.scope
    while scope:
        found = scope.variables.get(name)
        if found is None and scope.definitions is not None:
            # Looking for a builtin in star imports would load every module behind them.
            if name in scope.definitions or ("*" in scope.definitions and name not in _BUILTINS):
                found = member(m, scope, name)
        if found is not None:
            if type(found) is Choice:
                found = m.narrow(found)
            if m.segment and scope.time < m.segment.time and scope is not m.frame.scope:
                capture = Capture(m.here(node), m.path, m.clock, name, found)
                m.segment.captures.append(capture)
                scope.captures = [*(scope.captures or ()), capture]
            return found
        scope = scope.parent
    if name == "__name__":
        return Const("__main__" if m.frame.scope.module is m.module else "")
    if name in _BUILTINS:
        return m.external(f"builtins.{name}")
    return _from_library_star(m, name) or Unknown(name=name)


def _from_library_star(m: Machine, name: str) -> Value | None:
    """A class that nothing else binds, if just one library around torch is imported with `*`."""
    home = module_scope(m, m.frame.scope.module)
    sources = [
        node.module
        for node in (home.definitions or {}).get("*", ())
        if type(node) is nodes.Import and node.module.partition(".")[0] in BUILT_ON_TORCH
        if type(_source(m, home, node.module, node.level)) is External
    ]
    is_class = name[:1].isupper() and not name.isupper()
    return m.external(f"{sources[0]}.{name}") if is_class and len(sources) == 1 else None


def store_name(m: Machine, node: nodes.Node, name: str, value: Value) -> None:
    scope = m.frame.scope
    if name in m.frame.outer_names:
        while scope.parent and (scope is m.frame.scope or name not in scope.variables):
            scope = scope.parent
    for capture in scope.captures or ():
        if capture.name == name:
            capture.rebindings.append((Event(m.here(node), m.path, m.clock), value))
    m.store(scope.variables, name, value, scope.born)


def _source(m: Machine, scope: Scope, name: str, level: int) -> Value:
    if module := m.project.import_module(scope.module, name, level):
        return Namespace(module_scope(m, module))
    return Unknown() if level else m.external(name)


def imported(m: Machine, node: nodes.Import) -> Value:
    scope = m.frame.scope
    if not node.member:
        return _source(m, scope, node.module if node.aliased else node.name, 0)
    if name := unread_name(m.project.library_of(scope.module), node.module, node.member):
        return m.external(name)
    source = _source(m, scope, node.module, node.level)
    if type(source) is Namespace and source.scope is scope:
        return _submodule(m, source, node.member)
    return m.attribute(source, node.member, node)


def _submodule(m: Machine, package: Namespace, name: str) -> Value:
    module = m.project.submodule(package.scope.module, name)
    return Namespace(module_scope(m, module)) if module else Unknown(name=name)


def namespace_attribute(m: Machine, namespace: Namespace, name: str) -> Value:
    scope = namespace.scope
    is_defined = name in scope.variables or name in (scope.definitions or ())
    if not is_defined and type(submodule := _submodule(m, namespace, name)) is Namespace:
        return submodule
    return m.narrow(member(m, scope, name) or Unknown(name=name))
