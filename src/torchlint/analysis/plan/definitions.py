"""The classes and functions of a file, and making one without running the code around it."""

from collections import Counter
from collections.abc import Iterator

from torchlint.analysis.interpret import scopes
from torchlint.analysis.model.frames import Frame, Scope
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.values import Class, Unknown, Value
from torchlint.ir import nodes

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


def define(m: Machine, around: list[nodes.Node], node: nodes.Class | nodes.Function) -> Value:
    scope = m.frame.scope
    for outer in around:
        if type(outer) is nodes.Function:
            scope = _locals_of(m, outer, scope)
        elif type(outer) is nodes.Class and type(cls := _run(m, outer, scope)) is Class:
            scope = cls.scope
    return _run(m, node, scope)


def _run(m: Machine, node: nodes.Class | nodes.Function, scope: Scope) -> Value:
    with scopes.out_of_turn(m, Frame(scope, m.frame.checked), scope.born):
        m.execute([node])
    return scope.variables.get(node.name) or Unknown()


def _locals_of(m: Machine, function: nodes.Function, parent: Scope) -> Scope:
    """Of a function's variables, only its imports and definitions are known."""
    scope = Scope(parent.module, parent, parent.born, 0)
    scope.variables.update({name: Unknown(name=name) for name in function.bound})
    kinds = (nodes.Import, nodes.Class, nodes.Function)
    with scopes.out_of_turn(m, Frame(scope, m.frame.checked), scope.born):
        m.execute([statement for statement in function.body if isinstance(statement, kinds)])
    return scope


def script(m: Machine) -> list[nodes.Node]:
    """The top level, without the definitions that can wait until their name is first read."""
    bindings = m.frame.scope.definitions or {}
    lazy = (nodes.Import, nodes.Function, nodes.Class)
    body = [
        s
        for s in m.frame.scope.module.ir.body
        if not isinstance(s, lazy) or len(bindings[s.name]) > 1
    ]
    mentions = Counter(name for statement in body for name in nodes.names_in(statement))
    return [statement for statement in body if not _stands_apart(m, statement, mentions)]


def _stands_apart(m: Machine, statement: nodes.Node, mentions: Counter[str]) -> bool:
    """Whether it only names what another file makes of data, for no use at the top level."""
    match statement:
        case nodes.Assign(
            targets=[nodes.Name(name=name)],
            value=nodes.Call(function=nodes.Name() as callee, arguments=arguments),
        ) if mentions[name] == 1 and all(type(a.value) is nodes.DictDisplay for a in arguments):
            bindings = m.frame.scope.definitions or {}
            return (
                all(type(node) is nodes.Import for node in bindings.get(callee.name, ()))
                and bool(arguments)
                and not any(
                    type(node) is nodes.Assign
                    for used in nodes.names_in(*arguments)
                    for node in bindings.get(used, ())
                )
            )
    return False
