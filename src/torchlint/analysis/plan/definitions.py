"""The classes and functions of a file, and making one without running the code around it."""

from collections.abc import Iterator

from torchlint.analysis.interpret import scopes
from torchlint.analysis.model.frames import Frame, Scope
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.values import Class, Unknown, Value
from torchlint.ir import nodes
from torchlint.project.modules import LoadedModule

_BLOCKS = ("body", "handlers", "otherwise", "final")


def within(holder: nodes.Node, *around: nodes.Node) -> Iterator[tuple[nodes.Node, ...]]:
    """Each class and function at any depth, after the classes and functions that it stands in."""
    for block in _BLOCKS:
        for statement in getattr(holder, block, ()):
            if isinstance(statement, nodes.Class | nodes.Function):
                yield (*around, statement)
                yield from within(statement, *around, statement)
            elif hasattr(statement, "body"):
                yield from within(statement, *around)


def at_top(module: nodes.Module) -> list[nodes.Class | nodes.Function]:
    found = (node for node, *inner in within(module) if not inner)
    return [node for node in found if isinstance(node, nodes.Class | nodes.Function)]


def define(
    m: Machine,
    around: list[nodes.Node],
    node: nodes.Class | nodes.Function,
    home: LoadedModule | None = None,
) -> Value:
    """`home` is the file that it is in, if that is not the entry's."""
    scope = m.scope_of(home) if home else m.frame.scope
    for outer in around:
        if type(outer) is nodes.Function:
            scope = _locals_of(m, outer, scope)
        elif type(outer) is nodes.Class and type(cls := _run(m, outer, scope)) is Class:
            scope = cls.scope
    return _run(m, node, scope)


def _run(m: Machine, node: nodes.Class | nodes.Function, scope: Scope) -> Value:
    with scopes.in_frame(m, Frame(scope, m.frame.in_project), scope.born):
        m.execute([node])
    return scope.variables.get(node.name) or Unknown()


def _locals_of(m: Machine, function: nodes.Function, parent: Scope) -> Scope:
    """A function's scope, in which only its imports and definitions are known."""
    scope = Scope(parent.module, parent, parent.born, 0)
    scope.variables.update({name: Unknown(name=name) for name in function.bound})
    kinds = (nodes.Import, nodes.Class, nodes.Function)
    with scopes.in_frame(m, Frame(scope, m.frame.in_project), scope.born):
        m.execute([statement for statement in function.body if isinstance(statement, kinds)])
    return scope


def script(m: Machine) -> list[nodes.Node]:
    """The top level, without the definitions that can wait until their name is first read."""
    bindings = m.frame.scope.definitions or {}
    lazy, body = (nodes.Import, nodes.Function, nodes.Class), m.frame.scope.module.ir.body
    return [s for s in body if not isinstance(s, lazy) or len(bindings[s.name]) > 1]
