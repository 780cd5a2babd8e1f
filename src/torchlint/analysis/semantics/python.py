"""Python's conversions, and the parts of its standard library that models are built with."""

from contextlib import suppress

from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import (
    NONE,
    Bound,
    Const,
    Function,
    Mapping,
    Partial,
    Slice,
    Unknown,
    Value,
)
from torchlint.analysis.semantics import (
    collections,
    conditions,
    containers,
    copying,
    networks,
    tensors,
)
from torchlint.analysis.semantics.conditions import as_bool, constant, settled, truth
from torchlint.analysis.semantics.registry import first_argument, models
from torchlint.knowledge.distributed import LAUNCHER


@models("abs")
def _abs(m: Machine, call: Call) -> Value:
    given = first_argument(call)
    return (
        tensors.call_method(m, given, "abs", call.of())
        if tensors.is_operand(given)
        else conditions.calculate("abs", given)
    )


@models("int")
def _int(m: Machine, call: Call) -> Value:
    if len(call.values()) == 1 and type(given := first_argument(call)) is Const:
        with suppress(ValueError, OverflowError):
            return Const(int(given.value or 0))
    return _number(m, call)


@models("float")
def _number(m: Machine, call: Call) -> Value:
    given = first_argument(call)
    if type(given) is Unknown and given.kind == "number":
        return given
    if type(given) is Unknown and given.origin == LAUNCHER:
        return Unknown("number", origin=LAUNCHER)
    return given if type(given) is Const and type(given.value) is int else Unknown("number")


@models("str")
def _str(m: Machine, call: Call) -> Value:
    given = settled(m, first_argument(call))
    if type(given) is Const:
        return Const(str(given.value))
    return m.texts.setdefault(
        ("text", given), Unknown("text", doubtful=type(given) is Unknown and given.doubtful)
    )


@models("bool")
def _bool(m: Machine, call: Call) -> Value:
    return as_bool(truth(m, first_argument(call)))


@models("slice")
def _slice(m: Machine, call: Call) -> Value:
    bounds = [NONE, *call.positional] if len(call.positional) == 1 else call.positional
    return Slice([*bounds, NONE, NONE, NONE][:3])


@models("dict", "collections.OrderedDict")
def _dict(m: Machine, call: Call) -> Value:
    result = Mapping({}, m.path, m.tick())
    collections.call_method(m, result, "update", call)
    return result


@models("builtins.dict.fromkeys")
def _from_keys(m: Machine, call: Call) -> Value:
    keys = m.iterate(first_argument(call), call.place.node)
    result = Mapping({}, m.path, m.tick(), keys.exact)
    for key in m.cases(keys.items):
        containers.set_value(m, result, key, call.get(1) or NONE)
    return result


@models("dataclasses.field")
def _field(m: Machine, call: Call) -> Value:
    """What a factory makes is each instance's own, and may be filled anywhere."""
    return call.keywords.get("default") or Unknown()


@models("collections.defaultdict")
def _defaultdict(m: Machine, call: Call) -> Value:
    return Mapping({}, m.path, m.tick(), exact=False, factory=call.get(0))


@models("collections.namedtuple")
def _namedtuple(m: Machine, call: Call) -> Value:
    return Partial(
        m.external("collections.namedtuple._make"), call.of(call.get(1, "field_names") or NONE)
    )


@models("collections.namedtuple._make")
def _make_named_tuple(m: Machine, call: Call) -> Value:
    spelled = first_argument(call)
    words = [constant(m, word) for word in containers.exact_values(m, spelled) or [spelled]]
    if not all(isinstance(word, str) for word in words):
        return networks.opaque_call(m, "namedtuple", call.values(), call.place)
    fields = tuple(" ".join(map(str, words)).replace(",", " ").split())
    return collections.named_tuple(m, fields, call.passing(call.positional[1:]))


@models("functools.partial")
def _partial(m: Machine, call: Call) -> Value:
    return Partial(first_argument(call), call.passing(call.positional[1:]))


@models("types.MethodType")
def _method_type(m: Machine, call: Call) -> Value:
    function = first_argument(call)
    return Bound(function, call.get(1) or Unknown()) if type(function) is Function else Unknown()


@models("typing.cast", "torch.jit.annotate")
def _cast(m: Machine, call: Call) -> Value:
    return call.get(1) or Unknown()


@models("copy.deepcopy")
def _deepcopy(m: Machine, call: Call) -> Value:
    return copying.deep_copy(m, first_argument(call), call.place)
