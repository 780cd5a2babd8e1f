"""Tables that are filled on import. What puts an entry there runs when it is first looked up."""

from collections.abc import Iterator, Sized
from weakref import WeakKeyDictionary

from torchlint.analysis.interpret import scopes
from torchlint.analysis.model.frames import Frame, Scope
from torchlint.analysis.model.machine import MOST_OPTIONS, Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import Class, Function, Instance, Mapping, Unknown, Value
from torchlint.analysis.semantics.containers import ALL_ENTRIES
from torchlint.ir import nodes
from torchlint.project.modules import LoadedModule

_by_word: WeakKeyDictionary[LoadedModule, dict[str, list[nodes.Node]]] = WeakKeyDictionary()


def is_made_on_import(frame: Frame) -> bool:
    """Whether a frame runs the top level, or the constructor of an object made there."""
    if frame.function is None:
        return True
    made = frame.called_at if frame.constructor is frame else None
    return made is not None and type(made.node) is nodes.Call and made.function is None


def register(m: Machine, table: Mapping, key: object) -> None:
    if isinstance(key, Value):
        _register_all(m, table)
    elif isinstance(key, str) and key not in table.slots and (table, key) not in m.sought:
        m.sought.add((table, key))
        for scope, registration in _registrations(m, table, key):
            _run(m, scope, registration)
            if key in table.slots:
                return


def _registrations(m: Machine, table: Mapping, key: str) -> Iterator[tuple[Scope, nodes.Node]]:
    """What may register a key, the likeliest first. Some registries ignore case."""
    for scope in _imported_scopes(m):
        yield from ((scope, each) for each in _decorated_by_word(scope).get(key.lower(), ()))
    if home := _home(m, table):
        yield from ((home[0], each) for each in _statements(*home) if key.lower() in _words(each))
    yield from _decorated(m, key)


def _register_all(m: Machine, table: Mapping) -> None:
    """Notes ALL_ENTRIES as sought, unless they are too many or cannot be found."""
    if (table, "") in m.sought:
        return
    m.sought.add((table, ""))
    if not (home := _home(m, table)):
        return
    scope, variable = home
    adders = [
        node.name
        for node in scope.module.ir.body
        if type(node) is nodes.Function and variable in nodes.names_in(node)
    ]
    found = [(scope, each) for each in _statements(*home)]
    found += _decorated(m, variable, *adders)
    if found and _are_few(m, found):
        for where, registration in found:
            _run(m, where, registration)
        m.sought.add((table, ALL_ENTRIES))


def _imported_scopes(m: Machine) -> list[Scope]:
    """The modules in use, and those that the entry's file imports only to have them register."""
    own = scopes.module_scope(m, m.module)
    with scopes.in_frame(m, Frame(own, in_project=False, depth=m.frame.depth), own.born):
        for statement in m.module.ir.body:
            if type(statement) is nodes.Import and statement.name != "*":
                scopes.member(m, own, statement.name)
    return list(m.module_scopes.values())


def _decorated_by_word(scope: Scope) -> dict[str, list[nodes.Node]]:
    """A module's decorated definitions, under their names and the words of their decorators."""
    if scope.module not in _by_word:
        found = _by_word[scope.module] = {}
        for name, (statement, *_) in (scope.definitions or {}).items():
            if decorators := getattr(statement, "decorators", None):
                for word in {name.lower(), *_words(*decorators)}:
                    found.setdefault(word, []).append(statement)
    return _by_word[scope.module]


def _words(*code: nodes.Node) -> set[str]:
    words = (
        getattr(n, "value" if type(n) is nodes.Literal else "name", 0) for n in nodes.walk(*code)
    )
    return {word.lower() for word in words if type(word) is str}


def _home(m: Machine, table: Mapping) -> tuple[Scope, str] | None:
    """The variable that is the table, or is the object that keeps it."""
    for scope in m.module_scopes.values():
        for name, value in scope.variables.items():
            kept = value.attributes if type(value) is Instance else {}
            kept = value.members if type(value) is Unknown else kept
            if (value is table or table in kept.values()) and isinstance(name, str):
                if type((scope.definitions or {}).get(name, [None])[0]) is nodes.Assign:
                    return scope, name
    return None


def _statements(scope: Scope, variable: str) -> Iterator[nodes.Node]:
    """Statements such as `TABLE["name"] = Net` and `TABLE.add("name", Net)`."""
    for statement in scope.module.ir.body:
        match statement:
            case (
                nodes.Assign(targets=[nodes.Subscript(value=nodes.Name(name=name))])
                | nodes.Discard(
                    value=nodes.Call(function=nodes.Attribute(value=nodes.Name(name=name)))
                )
            ) if name == variable:
                yield statement


def _decorated(m: Machine, *words: str) -> list[tuple[Scope, nodes.Node]]:
    """Decorated definitions in any file, since packages import theirs by listing a folder."""
    is_own = m.is_project_module(m.frame.scope.module)
    places = m.project.around(m.module.source).decorated_with(*words) if is_own else ()
    found: list[tuple[Scope, nodes.Node]] = []
    for path, name in places if _are_few(m, places) else ():
        if module := m.project.module_at(path):
            scope = scopes.module_scope(m, module)
            found += [(scope, node) for node in (scope.definitions or {}).get(name, [])[-1:]]
    return found


def _are_few(m: Machine, registrations: Sized) -> bool:
    if len(registrations) > MOST_OPTIONS:
        m.budget.note("a registry offers it too many entries")
    return len(registrations) <= MOST_OPTIONS


def _run(m: Machine, scope: Scope, registration: nodes.Node) -> None:
    with scopes.in_frame(m, Frame(scope, in_project=False, depth=m.frame.depth), scope.born):
        if not isinstance(registration, nodes.Class | nodes.Function):
            m.execute([registration])
        elif isinstance(subject := scopes.member(m, scope, registration.name), Class | Function):
            for decorator in reversed(subject.node.decorators):
                m.call(m.evaluate(decorator), Call(m.here(decorator), [subject], {}))
