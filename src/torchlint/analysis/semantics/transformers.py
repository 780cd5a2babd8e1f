"""transformers' models: above all their input embeddings, whose result may be made a leaf."""

from torchlint.analysis.model.logic import FALSE, TRUE, Guard
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import (
    NONE,
    Instance,
    Network,
    Partial,
    Storage,
    Unknown,
    Value,
    is_constant,
    options_of,
)
from torchlint.analysis.semantics import autograd, networks, placements
from torchlint.analysis.semantics.conditions import as_bool, truth
from torchlint.analysis.semantics.registry import models
from torchlint.knowledge import libraries
from torchlint.knowledge.fine_tuning import INPUT_HOOK, TOKEN_EMBEDDINGS

_GETTER = "get_input_embeddings"
# A model's members hold what its methods give, under the method's name and its arguments.
_EMBEDDINGS, _BASE_MODEL = (_GETTER,), ("get_base_model",)
_HOOK = "transformers.make_inputs_require_grads"


def call_method(m: Machine, receiver: Value, name: str, call: Call) -> Value | None:
    """A method that is out of sight, if it is about the input embeddings."""
    if name == INPUT_HOOK:
        for layer in m.cases(input_embeddings(m, receiver, call)):
            assert layer.network
            hook = Partial(m.external(_HOOK), call.of(as_bool(m.path)))
            layer.network.forward_hooks += (hook,)
        return NONE
    if name == _GETTER:
        if base := base_model(receiver):
            return m.call_method(base, name, call)
        return _members(receiver).setdefault(_EMBEDDINGS, Unknown(parent=receiver, name=name))
    if name in TOKEN_EMBEDDINGS and (table := _embeddings_around(receiver)):
        named = m.attribute(receiver, name, call.place.node)
        if type(named) is Unknown and not m.possible(_trains(m, named)):
            autograd.set_needs_grad(m, networks.stand_in_weights(m, table), FALSE)
        return m.call(table, call)
    return None


def input_embeddings(m: Machine, model: Value, call: Call) -> list[tuple[Guard, Instance]]:
    """The layer that embeds a model's tokens. One that is out of sight gets a stand-in."""
    found = []
    for guard, layer in options_of(m.call_method(model, _GETTER, call.of())):
        if type(layer) is Unknown and isinstance(parent := layer.parent, Instance | Unknown):
            members, needs = _members(parent), _trains(m, layer)
            layer = members[_EMBEDDINGS] = Instance(None, TRUE, call.place, Network(parent))
            networks.stand_in_weights(m, layer).history.needs_grad = needs
        if type(layer) is Instance and layer.network:
            found.append((guard, layer))
    return found


def known_embeddings(model: Value) -> Instance | None:
    """What stands for the embeddings of a model that is out of sight, once they have mattered."""
    layer = _members(model).get(_EMBEDDINGS)
    return layer if type(layer) is Instance else None


def base_model(adapted: Value) -> Value | None:
    """The model that peft has wrapped."""
    return _members(adapted).get(_BASE_MODEL)


def set_base_model(adapted: Unknown, model: Value) -> None:
    adapted.members[_BASE_MODEL] = model


def _members(value: Value) -> dict[object, Value]:
    if type(value) is Instance:
        return value.attributes
    return value.members if type(value) is Unknown else {}


def _embeddings_around(part: Value) -> Instance | None:
    for parent in networks.with_parents(part):
        if layer := known_embeddings(base_model(parent) or parent):
            return layer
    return None


def _trains(m: Machine, layer: Value) -> Guard:
    if type(layer) is Unknown:
        return networks.stand_in_weights(m, layer).history.needs_grad
    return autograd.needs_grad(m, networks.parameters(m, layer))


@models(_HOOK)
def _make_inputs_require_grads(m: Machine, call: Call) -> Value:
    """A forward hook. What frozen weights give has no history, so it becomes a leaf."""
    is_registered, layer = call.positional[:2]
    is_leaf = m.logic.without(truth(m, is_registered), m.logic.both(m.grad, _trains(m, layer)))
    storage = Storage(m.tick(), INPUT_HOOK, call.place)
    return m.branch(is_leaf, lambda: autograd.leaf(m, storage, TRUE), lambda: NONE)


@models(*libraries.NEVER_ENTERED)
def _check_fields(m: Machine, call: Call) -> Value:
    return networks.opaque_call(m, "post_init", call.values(), call.place)


def encode(callee: Value, call: Call) -> Value | None:
    """What an unseen tokenizer or processor gives for `return_tensors="pt"`."""
    is_unseen = type(getattr(callee, "receiver", callee)) is Unknown
    is_on_cpu = "device" not in call.keywords and is_constant(call.keywords["return_tensors"], "pt")
    return Unknown(origin=placements.ENCODING, call=call) if is_unseen and is_on_cpu else None
