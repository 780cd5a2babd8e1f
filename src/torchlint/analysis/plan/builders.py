"""Build a class as the file's own functions do, where its signature leaves a question open."""

from collections.abc import Iterator

from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.values import (
    Class,
    External,
    Function,
    Instance,
    Mapping,
    Partial,
    Sequence,
    Value,
    options_of,
)
from torchlint.analysis.plan import definitions, signatures
from torchlint.analysis.plan.isolation import Entries, Harness
from torchlint.analysis.plan.uses import Uses
from torchlint.ir import nodes

_DEEPEST_ARGUMENT = 4


class _Built(Exception):
    """What a builder does after that, such as loading weights, shows nothing."""

    def __init__(self, instance: Instance) -> None:
        self.instance = instance


def harnesses(entries: Entries, uses: Uses, open_names: set[str]) -> Iterator[Harness]:
    """A model that holds an open class, for each choice of parts that a builder makes."""
    users = uses.leading_to(open_names)
    models = open_names | {node.name for node in users if type(node) is nodes.Class}
    seen = set()
    functions = uses.outermost([node for node in users if type(node) is nodes.Function])
    for builder in uses.distinct(functions):
        with entries.fresh(builder) as m:
            instance = _first_model(m, builder, models)
            if instance is None or instance.pending is None:
                continue
            kind = instance.cls and instance.cls.node, _parts(instance.pending.values())
            if kind in seen:
                continue
            seen.add(kind)
            m.build(instance)
        yield Harness(entries, m, instance)


def _first_model(
    m: Machine, builder: nodes.Class | nodes.Function, names: set[str]
) -> Instance | None:
    def notice(instance: Instance) -> None:
        cls = instance.cls
        if instance.network and cls and cls.scope.module is m.module and cls.node.name in names:
            raise _Built(instance)

    function, state = definitions.define(m, [], builder), m.snapshot()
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
