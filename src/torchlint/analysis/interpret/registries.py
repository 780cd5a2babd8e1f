"""Tables of classes that decorators fill. A decorator runs when its class is first looked up."""

from collections.abc import Iterator

from torchlint.analysis.interpret import scopes
from torchlint.analysis.model.frames import Frame, Scope
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import Class, Function, Mapping
from torchlint.ir import nodes


def is_made_on_import(frame: Frame) -> bool:
    """Whether it runs the top level, or the constructor of an object that is made there."""
    if frame.function is None:
        return True
    made = frame.called_at if frame.constructor is frame else None
    return made is not None and type(made.node) is nodes.Call and made.function is None


def register(m: Machine, table: Mapping, key: object) -> None:
    if not isinstance(key, str) or key in table.slots or (table, key) in m.sought:
        return
    m.sought.add((table, key))
    for scope in _imported_scopes(m):
        for name in _names_for(scope, key):
            found = scopes.member(m, scope, name)
            if isinstance(found, Class | Function) and key not in table.slots:
                _decorate(m, found)


def _imported_scopes(m: Machine) -> list[Scope]:
    """The modules in use, and those that the checked file imports only to have them register."""
    own = scopes.module_scope(m, m.module)
    with scopes.out_of_turn(m, Frame(own, checked=False, depth=m.frame.depth), own.born):
        for statement in m.module.ir.body:
            if type(statement) is nodes.Import and statement.name != "*":
                scopes.member(m, own, statement.name)
    return list(m.module_scopes.values())


def _names_for(scope: Scope, key: str) -> Iterator[str]:
    """What may be registered under a key: its namesake, or what a decorator gives that name."""
    for name, (statement, *_) in (scope.definitions or {}).items():
        decorators = getattr(statement, "decorators", ())
        literals = (node for node in nodes.walk(*decorators) if type(node) is nodes.Literal)
        if name == key or (decorators and any(node.value == key for node in literals)):
            yield name


def _decorate(m: Machine, subject: Class | Function) -> None:
    scope = (subject.scope.parent if isinstance(subject, Class) else None) or subject.scope
    with scopes.out_of_turn(m, Frame(scope, checked=False, depth=m.frame.depth), scope.born):
        for decorator in reversed(subject.node.decorators):
            m.call(m.evaluate(decorator), Call(m.here(decorator), [subject], {}))
