"""Hand-written checkpoints: a custom Function whose backward calls an argument of forward again."""

import re
from collections.abc import Callable

from torchlint.analysis.model.events import FunctionApply, Invocation
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call, Place
from torchlint.analysis.model.values import (
    Bound,
    Builtin,
    External,
    Function,
    Partial,
    Unknown,
    Value,
)
from torchlint.analysis.semantics import checkpointing
from torchlint.analysis.semantics.conditions import as_bool, truth
from torchlint.analysis.semantics.registry import models
from torchlint.ir import nodes

_RERUN = "torch.utils.checkpoint.rerun"
_TURN_GRAD_ON = frozenset({"enable_grad", "set_grad_enabled"})
_RANDOM_STATE = re.compile(r"rng|seed|device_states|[gs]et_state")
# Packages whose functions are known to leave the random state alone, unless their name says so.
_KNOWN_PACKAGES = ("torch.", "builtins.", "contextlib.", "itertools.", "functools.", "warnings.")


def position_of_callable(forward: Value | None, backward: Value | None) -> int | None:
    """Which argument of `apply` forward keeps on its context, for backward to call with grad on."""
    if type(forward) is not Function or type(backward) is not Function:
        return None
    everything = list(nodes.walk(backward.node))
    if not any(getattr(node, "name", "") in _TURN_GRAD_ON for node in everything):
        return None
    kept, taken = _assignments(forward.node), _assignments(backward.node)
    callees = [node.function for node in everything if type(node) is nodes.Call]
    variables = {callee.name for callee in callees if type(callee) is nodes.Name}
    callees += [source for target, source in taken if _variable(target) in variables]
    called = {_field(backward.node, callee) for callee in callees} - {""}
    sources = {_variable(given) for target, given in kept if _field(forward.node, target) in called}
    parameters = enumerate(forward.node.parameters[1:])
    return next((at for at, given in parameters if given.name in sources and not given.kind), None)


def _assignments(function: nodes.Function) -> list[tuple[nodes.Node, nodes.Node]]:
    found: list[tuple[nodes.Node, nodes.Node]] = []
    for node in nodes.walk(function):
        match node:
            case nodes.Assign(targets=[nodes.Display() as targets], value=nodes.Display() as given):
                found += zip(targets.items, given.items, strict=False)
            case nodes.Assign(value=nodes.Node() as value):
                found += [(target, value) for target in node.targets]
    return found


def _variable(node: nodes.Node) -> str:
    return node.name if type(node) is nodes.Name else ""


def _field(method: nodes.Function, node: nodes.Node) -> str:
    """The attribute of a method's context that an expression is, if it is one."""
    context = [parameter.name for parameter in method.parameters[:1]]
    return node.name if type(node) is nodes.Attribute and _variable(node.value) in context else ""


def checkpoint(m: Machine, call: Call, position: int, apply: Callable[[Call], Value]) -> Value:
    """Run `apply` as a reentrant segment, in which only the callable has grad on."""
    function = call.positional[position]
    arguments = call.passing(list(call.positional))
    arguments.positional[position] = Partial(m.external(_RERUN), call.of(function, as_bool(m.grad)))
    outer = Call(_where_named(function, call.place), [], {})
    segment = checkpointing.begin(m, "function", function, outer, arguments, None)
    result = checkpointing.run(m, segment, apply)
    application = list(m.journal.since(segment.time, FunctionApply))[-1]
    # Without a backward of its own, it is not known how gradients get out of it.
    if application.inner_backwards:
        segment.reentrant = True
        segment.drops_hidden_inputs = "backward" not in application.inner_backwards
        segment.keeps_random_state = _may_handle_random_state(m, segment.time)
    return result


@models(_RERUN)
def _rerun(m: Machine, call: Call) -> Value:
    """Stands for the callable. The run in forward records the graph of the one in backward."""
    if m.in_backward_of:
        return Unknown()
    function, enabled, *arguments = call.positional
    grad, m.grad = m.grad, truth(m, enabled)
    result = m.call(function, call.passing(arguments))
    m.grad = grad
    return result


def _where_named(function: Value, place: Place) -> Place:
    """The call that picks the function, outside the helpers that only hand it on."""
    while (helper := place.function) and (caller := place.frame.called_at):
        variables = place.frame.scope.variables
        is_given = any(variables.get(given.name) is function for given in helper.node.parameters)
        if not is_given or (place.in_project and not caller.in_project):
            break
        place = caller
    return place


def _may_handle_random_state(m: Machine, start: int) -> bool:
    """Whether the Function's own code, as opposed to the callable's, may save or restore it."""
    calls = list(m.journal.since(start, Invocation))
    reruns = {call.place for call in calls if call.callee is m.external(_RERUN)}
    return any(
        _is_unseen_or_about_randomness(call)
        for call in calls
        if reruns.isdisjoint(call.place.stack())
    )


def _is_unseen_or_about_randomness(call: Invocation) -> bool:
    match call.callee:
        case External(name=name):
            return bool(_RANDOM_STATE.search(name)) or not name.startswith(_KNOWN_PACKAGES)
        case Builtin(name=name):
            return bool(_RANDOM_STATE.search(name))
        case Function() | Bound():
            return not call.place.is_followed
    return type(call.callee) is Unknown
