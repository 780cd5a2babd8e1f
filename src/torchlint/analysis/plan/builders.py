"""Build a class as the project's functions do, where its signature leaves a question open."""

from collections.abc import Iterator

from torchlint.analysis.model.events import Invocation
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.values import (
    Class,
    External,
    Function,
    Instance,
    Mapping,
    Partial,
    Sequence,
    Unknown,
    Value,
    options_of,
)
from torchlint.analysis.plan import definitions, signatures
from torchlint.analysis.plan.isolation import Entries, Harness
from torchlint.analysis.plan.uses import Definition, Uses
from torchlint.ir import nodes
from torchlint.project.modules import LoadedModule

_DEEPEST_ARGUMENT = 4


class _Built(Exception):
    """What a builder does after that, such as loading weights, shows nothing."""

    def __init__(self, instance: Instance) -> None:
        self.instance = instance


def harnesses(entries: Entries, tops: list[Definition], open_names: set[str]) -> Iterator[Harness]:
    """A model that holds an open class, for each choice of parts that a builder makes."""
    uses = Uses(tops)
    users = uses.leading_to(open_names)
    models = open_names | {node.name for node in users if type(node) is nodes.Class}
    found = [(entries.module, builder) for builder in _builders(uses, open_names)]
    seen = set()
    for home, builder in found or _builders_elsewhere(entries, open_names, models):
        with entries.fresh(builder if home is entries.module else entries.module.ir) as m:
            instance = _first_model(m, home, builder, models)
            if instance is None or instance.pending is None:
                continue
            kind = instance.cls and instance.cls.node, _parts(instance.pending.values())
            if kind in seen:
                continue
            seen.add(kind)
            m.build(instance)
        yield Harness(entries, m, instance)


def _builders(uses: Uses, names: set[str]) -> list[Definition]:
    users = uses.leading_to(names)
    return uses.distinct(uses.outermost([node for node in users if type(node) is nodes.Function]))


def _builders_elsewhere(
    entries: Entries, open_names: set[str], models: set[str]
) -> Iterator[tuple[LoadedModule, Definition]]:
    """Other files are read only for a class that must be given the class of a part."""
    if any(_makes_a_given_part(call, open_names) for call in entries.journal.since(0, Invocation)):
        around = entries.project.around(entries.module.source)
        for path in sorted({path for name in models for path in around.users(name)}):
            if home := entries.project.module_at(path):
                uses = Uses(definitions.at_top(home.ir))
                yield from ((home, builder) for builder in _builders(uses, models))


def _makes_a_given_part(call: Invocation, class_names: set[str]) -> bool:
    callee, constructor = call.callee, call.place.frame.constructor
    if type(callee) is not Unknown or callee.parent or not (constructor and constructor.function):
        return False
    function = constructor.function
    required = (given.name for given in function.node.parameters if not given.default)
    owner = function.owner
    return callee.name in required and owner is not None and owner.node.name in class_names


def _first_model(
    m: Machine, home: LoadedModule, builder: Definition, names: set[str]
) -> Instance | None:
    def notice(instance: Instance) -> None:
        cls = instance.cls
        if instance.network and cls and cls.scope.module is m.module and cls.node.name in names:
            raise _Built(instance)

    function, state = definitions.define(m, [], builder, home), m.snapshot()
    m.on_instance = notice
    try:
        if type(function) is Function:
            m.call(function, signatures.call_of(m, function, skip=0))
    except _Built as built:
        return built.instance
    finally:
        m.on_instance, m.repeats = None, 1
        m.restore(state)
    return None


def _parts(values: list[Value], depth: int = 0) -> frozenset[object]:
    """The classes and functions among some values."""
    found: set[object] = set()
    for _, option in (pair for value in values for pair in options_of(value)):
        inner: list[Value] = []
        match option:
            case Class() | Function():
                found.add(option.node)
            case External():
                found.add(option.name)
            case Partial():
                inner = [option.function, *option.call.values()]
            case Sequence():
                inner = [item for _, item in option.items]
            case Mapping():
                inner = list(option.slots.values())
            case Instance():
                found.add(option.cls.node if option.cls else option.layer)
        found |= _parts(inner, depth + 1) if depth < _DEEPEST_ARGUMENT else set()
    return frozenset(found)
