"""Custom `autograd.Function`s."""

from functools import partial

from torchlint.analysis.model.events import Backward, Event, FunctionApply
from torchlint.analysis.model.logic import FALSE, TRUE
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import (
    NONE,
    Class,
    Function,
    History,
    Instance,
    Restriction,
    Sequence,
    Tensor,
    Unknown,
    Value,
)
from torchlint.analysis.semantics import autograd, containers, reruns
from torchlint.ir import nodes


def apply(m: Machine, cls: Class, call: Call) -> Value:
    methods = (m.class_member(cls, method) for method in ("forward", "backward"))
    position = reruns.position_of_callable(*methods)
    if position is None or position >= len(call.positional):
        return _apply(m, cls, call, is_checkpoint=False)
    return reruns.checkpoint(m, call, position, partial(_apply, m, cls, is_checkpoint=True))


def _apply(m: Machine, cls: Class, call: Call, *, is_checkpoint: bool) -> Value:
    name, place = f"{cls.node.name}.apply", call.place
    forward, setup, backward = (
        m.class_member(cls, method) for method in ("forward", "setup_context", "backward")
    )
    context = Instance(None, m.path, place)
    event = m.contexts[context] = m.journal.add(
        FunctionApply(place, m.path, m.tick(), cls, m.segment)
    )
    inputs = [
        item
        for given in call.values()
        if type(given) is not Sequence
        for item in autograd.tensors_in(m, given)
    ]
    history = autograd.record(m, name, place, inputs, single_use=False)
    event.node = history.node

    grad, m.grad = m.grad, FALSE
    arguments = call.positional if setup else [context, *call.positional]
    result = m.call(forward or Unknown(), call.passing(arguments))
    if setup:
        m.call(
            setup, call.of(context, m.sequence("tuple", call.positional, not call.unplaced), result)
        )
    if history.node:
        for stored, saved in event.saved:
            history.node.single_use = True
            for guard, tensor in autograd.tensors_in(m, m.sequence("tuple", saved.values())):
                role = "input" if tensor.storage.time < event.time else "result"
                autograd.save(m, history.node, tensor, m.logic.both(stored.guard, guard), role)
    if type(backward) is Function and (
        backward.scope.module is m.module or history.node or is_checkpoint
    ):
        _dry_run_backward(m, backward, context, event, call)
    m.grad = grad

    def attach(value: Value) -> Value:
        output = autograd.as_tensor(value) if type(value) is Unknown else value
        if type(output) is not Tensor:
            return value
        own = History(history.node, history.needs_grad, history.is_uncertain)
        if is_checkpoint:  # its backward also goes through what the callable used
            own = autograd.record(m, name, place, [*inputs, (TRUE, output)], single_use=False)
        if value in event.dirty:
            output.history = own
            return value
        is_view = output.is_view or output.storage.time < event.time
        restriction = (
            Restriction("function", name, place, history.needs_grad)
            if is_view and type(value) is Tensor
            else None
        )
        attached = Tensor(output.storage, own, is_view, output.is_contiguous, restriction)
        return attached if type(value) is Tensor else Unknown(tensor=attached)

    def attach_each(value: Value) -> Value:
        if type(value) is Sequence and value.kind == "tuple":
            return containers.joined(
                m, "tuple", containers.mapped(m, value, lambda item: m.spread(item, attach))
            )
        return attach(value)

    return m.spread(result, attach_each)


def _dry_run_backward(
    m: Machine, backward: Function, context: Instance, event: FunctionApply, call: Call
) -> None:
    """Run `backward` now, marking its writes as ones that happen when the node is reached."""
    outer, backwards = (m.in_backward_of, m.segment, m.is_speculative), m.journal.all(Backward)
    m.in_backward_of, m.segment, before = event, None, len(backwards)
    m.call(backward, Call(call.place, [context], {}, [Unknown()]))
    m.in_backward_of, m.segment, m.is_speculative = outer
    # These are part of whichever backward reaches the node, and do not happen now.
    event.inner_backwards = [inner.kind for inner in backwards[before:]]
    del backwards[before:]


def call_context(m: Machine, context: Instance, name: str, call: Call) -> Value:
    event = m.contexts[context]
    if name == "save_for_backward":
        event.saved.append((Event(call.place, m.path, m.tick()), call))
    elif name == "mark_dirty":
        event.dirty += call.positional
    else:
        return Unknown()
    return NONE


def unpack(m: Machine, context: Instance, node: nodes.Node) -> Value:
    """`ctx.saved_tensors`"""
    event = m.contexts[context]
    event.unpackings.append(Event(m.here(node), m.path, m.clock))
    options = [
        (
            stored.guard if len(event.saved) > 1 else TRUE,
            m.sequence("tuple", call.values(), not call.unplaced),
        )
        for stored, call in event.saved
    ]
    return m.narrow(m.merge(list(options)))
