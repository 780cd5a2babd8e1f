"""What depends on a module's mode, and what a module builds while it is evaluated."""

from functools import lru_cache

from torchlint.analysis.model.events import Invocation
from torchlint.analysis.model.logic import TRUE
from torchlint.analysis.model.reach import behind
from torchlint.analysis.model.values import Const, External, Instance, Unknown, Value
from torchlint.analysis.query import conversions
from torchlint.analysis.query.graph import Graph
from torchlint.analysis.query.queries import alternatives, is_module, tensors, with_parents
from torchlint.analysis.query.references import References
from torchlint.analysis.query.timeline import Timeline
from torchlint.ir import nodes
from torchlint.knowledge import training
from torchlint.project.modules import LoadedModule


def depends_on_mode(timeline: Timeline, forward: Invocation) -> bool:
    """Whether a module's call runs dropout, batch norm or a model that is out of sight."""
    return any(_follows_mode(call) for call in timeline.calls_under(forward))


def _follows_mode(call: Invocation) -> bool:
    callee = call.callee
    if type(callee) is Instance:
        name, settings = callee.layer, callee.arguments
    elif type(callee) is External:
        name, settings = callee.name, call.call.keywords
    else:
        return type(callee) is Unknown and is_module(callee)
    if switch := training.MODE_SWITCHES.get(name):
        return switch in settings and _may_be_set(settings[switch])
    is_idle = "p" in settings and not _may_be_set(settings["p"])
    return bool(training.MODE_DEPENDENT.fullmatch(name)) and not is_idle


def _may_be_set(value: Value) -> bool:
    return any(type(option) is not Const or option.value for option in alternatives(value))


def runs_in_both_modes(timeline: Timeline, call: Invocation) -> bool:
    """Whether the forward around a call makes it whatever the module's mode is."""
    logic, forward = timeline.logic, call.place.frame.forward
    if not forward or not forward.receiver:
        return False
    # Where a caller has set the mode, a test of it does not show in the guard.
    if any(
        isinstance(parent, Instance | Unknown) and parent.network and parent.network.mode
        for parent in with_parents(forward.receiver)
    ) or logic.implies(call.guard, timeline.journal.training):
        return False
    if not forward.called_at or type(forward.called_at.node) is not nodes.Function:
        return False  # a caller's constant arguments leave none either
    has_switch = any(
        type(value) is Unknown and value.default_is_given
        for value in forward.scope.variables.values()
    )
    return logic.implies(forward.guard, call.guard) or (
        not has_switch and logic.must_happen(forward.guard, call.guard)
    )


def builds_idle_graph(timeline: Timeline, graph: Graph, call: Invocation) -> bool:
    """Whether a module's result always has a graph of torch's, which no backward runs."""
    logic, result = timeline.logic, call.place.result
    built = [
        (logic.both(node.guard, tensor.history.needs_grad), node)
        for tensor in (tensors(result) if result else ())
        if (node := tensor.history.node) and node.time > call.time and not node.is_guessed
    ]
    return bool(
        built
        and logic.must_happen(call.guard, logic.any_of(guard for guard, _ in built))
        and timeline.provenance.is_torch(call.place, built)
        and not _may_differentiate(call)
        and not any(graph.reaching([node for _, node in built]))
    )


def ends_in_error(timeline: Timeline, call: Invocation) -> bool:
    """Whether NumPy refuses a module's result for its graph, which is reported by itself."""
    result = call.place.result
    built = {tensor.history.node for tensor in (tensors(result) if result else ())}
    return any(
        event.node and event.time > call.time and not built.isdisjoint(behind([(TRUE, event.node)]))
        for event in conversions.of_tracked(timeline.journal)
    )


def _may_differentiate(call: Invocation) -> bool:
    """A forward in another file may take gradients itself, in a part that was not followed."""
    cls = call.callee.cls if type(call.callee) is Instance else None
    module = cls.scope.module if cls else call.place.module
    return module is not call.place.module and _takes_gradients(module)


@lru_cache(maxsize=8)
def _takes_gradients(module: LoadedModule) -> bool:
    return any(References(module).calls("torch.autograd.grad")) or any(
        type(node) is nodes.Attribute and node.name in training.BACKWARD_METHODS
        for node in nodes.walk(module.ir)
    )
