"""`torch.utils.checkpoint`, and the libraries' wrappers around it."""

from collections.abc import Callable

from torchlint.analysis.model.events import Segment
from torchlint.analysis.model.logic import TRUE
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import (
    NONE,
    Const,
    External,
    GraphNode,
    History,
    Partial,
    Sequence,
    Tensor,
    Unknown,
    Value,
    options_of,
)
from torchlint.analysis.semantics import autograd, containers, modules, placements
from torchlint.analysis.semantics.conditions import constant, settled
from torchlint.analysis.semantics.registry import models

_CHECKPOINT = "torch.utils.checkpoint.checkpoint"
# From torch 2.14, `checkpoint(**options)` gives the first, and that wraps a function in the second.
_WRAPPER_MAKER = "torch.utils.checkpoint._make_checkpoint_wrapper"
_WRAPPER = "torch.utils.checkpoint._CheckpointedFunction"
RUN_IN_ORDER = "torch.utils.checkpoint.run_function"
OWN_KEYWORDS = frozenset(
    {
        "function",
        "use_reentrant",
        "preserve_rng_state",
        "context_fn",
        "determinism_check",
        "debug",
        "early_stop",
        "respect_saved_tensors_hooks",
    }
)
# After one of these, a generator gives the same numbers in each run.
SEEDINGS = frozenset({"seed", "manual_seed", "setstate", "set_state"})
_GENERATORS = frozenset({"Random", "RandomState", "default_rng", "Generator", "SeedSequence"})
_STATE_READS = frozenset({"getstate", "get_state"})


def note_randomness(m: Machine, package: str, name: str, call: Call) -> None:
    """A function of `random` or `numpy.random`. Without a seed, the system supplies one."""
    is_seeded = any(given is not NONE for given in call.values())
    if name in SEEDINGS and is_seeded:
        m.note_effect("seed", call.place, m.external(package))
    elif name not in _STATE_READS and not (name in _GENERATORS and is_seeded):
        m.note_effect("random", call.place, m.external(package))


def _is_reentrant(m: Machine, call: Call) -> bool | None:
    given = call.keywords.get("use_reentrant")
    if given is None:
        around = m.project.around(m.module.source)
        is_patched = around.files_using(_CHECKPOINT, kinds=("assign",))  # to change the default
        return None if call.more_keywords or is_patched else True
    given = settled(m, given)
    return (given.value is None or bool(given.value)) if type(given) is Const else None


def _for_function(call: Call) -> Call:
    return call.passing(
        call.positional[1:],
        {name: value for name, value in call.keywords.items() if name not in OWN_KEYWORDS},
    )


@models(_CHECKPOINT)
def _checkpoint(m: Machine, call: Call) -> Value:
    if not (call.positional or call.unplaced or "function" in call.keywords):
        return Partial(m.external(_WRAPPER_MAKER), call)
    function = call.get(0, "function") or Unknown()
    return _segment(m, "checkpoint", function, call, _for_function(call), _is_reentrant(m, call))


def is_curried(value: Value) -> bool:
    maker = value.function if type(value) is Partial else None
    return type(maker) is External and maker.name == _WRAPPER_MAKER


@models(_WRAPPER_MAKER)
def _make_wrapper(m: Machine, call: Call) -> Value:
    return Partial(m.external(_WRAPPER), call)


@models(_WRAPPER)
def _call_wrapper(m: Machine, call: Call) -> Value:
    """A call through a checkpoint wrapper. Its options stand elsewhere, so no fix adds one."""
    function = call.get(0) or Unknown()
    return _segment(m, "curried", function, call, _for_function(call), _is_reentrant(m, call))


@models(
    "transformers._gradient_checkpointing_func",
    "timm.models.checkpoint",
    "timm.models._manipulate.checkpoint",
)
def _wrapped_checkpoint(m: Machine, call: Call) -> Value:
    """The library's settings choose the mode."""
    return _segment(m, "library", call.get(0) or Unknown(), call, _for_function(call), None)


@models("torch.utils.checkpoint.checkpoint_sequential")
def _checkpoint_sequential(m: Machine, call: Call) -> Value:
    if len(call.positional) > 3:
        call = call.passing(
            call.positional[:3], {**call.keywords, "use_reentrant": call.positional[3]}
        )
    layers, given = call.get(0, "functions") or Unknown(), call.get(2, "input") or Unknown()
    order, count = (
        containers.exact_values(m, m.iterate(layers, call.place.node)),
        constant(m, call.get(1, "segments")),
    )
    groups, last = [layers], []
    if order and isinstance(count, int) and 0 < count <= len(order):
        # The last segment runs without a checkpoint.
        size = len(order) // count
        groups = [
            m.sequence("list", order[at : at + size]) for at in range(0, size * (count - 1), size)
        ]
        last = order[size * (count - 1) :]
    for group in groups:
        function = Partial(m.external(RUN_IN_ORDER), call.of(group))
        given = _segment(
            m, "checkpoint_sequential", function, call, call.of(given), _is_reentrant(m, call)
        )
    return modules.run_in_order(m, m.sequence("list", last), given, call)


def checkpoint_each(m: Machine, call: Call) -> Value:
    """timm's `checkpoint_seq`."""
    function = Partial(
        m.external(RUN_IN_ORDER),
        call.of(call.get(0, "functions") or Unknown()),
    )
    return _segment(m, "library", function, call, call.of(call.get(1, "x") or Unknown()), None)


@models(RUN_IN_ORDER)
def _run_function(m: Machine, call: Call) -> Value:
    layers = m.iterate(call.positional[0], call.place.node)
    return modules.run_in_order(m, layers, call.get(1) or Unknown(), call)


def _segment(
    m: Machine, api: str, function: Value, call: Call, arguments: Call, reentrant: bool | None
) -> Value:
    segment = begin(m, api, function, call, arguments, reentrant)
    preserves = call.keywords.get("preserve_rng_state")
    segment.keeps_random_state = type(preserves) is not Const or bool(preserves.value)
    return run(m, segment, lambda entered: m.call(function, entered))


def begin(
    m: Machine, api: str, function: Value, call: Call, arguments: Call, reentrant: bool | None
) -> Segment:
    segment = m.journal.add(
        Segment(call.place, m.path, m.tick(), api, function, call, arguments, reentrant, m.grad)
    )
    for given in arguments.values():
        for guard, option in options_of(given):
            if isinstance(option, Tensor | Unknown):
                segment.inputs += [(guard, tensor) for _, tensor in autograd.tensors_in(m, option)]
    segment.input_needs_grad = autograd.needs_grad(m, segment.inputs)
    segment.input_is_uncertain = any(tensor.history.is_uncertain for _, tensor in segment.inputs)
    return segment


def run(m: Machine, segment: Segment, body: Callable[[Call], Value]) -> Value:
    call, arguments = segment.call, segment.arguments

    def enter(value: Value) -> Value:
        """An input gets a node of its own, to tell it from the same tensor passed another way."""
        tensor = placements.tensor_of(value)
        if tensor is None or not tensor.history.node:
            return value
        node = GraphNode(
            "checkpoint input", call.place, m.tick(), m.path, autograd.edges_to(m, [(TRUE, tensor)])
        )
        segment.input_nodes.append(node)
        history = History(node, tensor.history.needs_grad, tensor.history.is_uncertain)
        inner = Tensor(tensor.storage, history, tensor.is_view, tensor.is_contiguous)
        return inner if type(value) is Tensor else Unknown(tensor=inner)

    outer, m.segment = m.segment, segment
    entered = arguments.passing([m.spread(given, enter) for given in arguments.positional])
    entered.unplaced = arguments.unplaced and [
        m.spread(given, enter) for given in arguments.unplaced
    ]
    result = body(entered)
    m.segment, segment.result, segment.end = outer, result, m.tick()

    def leave(value: Value) -> Value:
        tensor = placements.tensor_of(value)
        if tensor is None:
            return value
        history = autograd.record(m, "checkpoint", call.place, [(TRUE, tensor)], single_use=True)
        if history.node:
            segment.output_nodes.append(history.node)
            for guard, given in segment.inputs:
                autograd.save(m, history.node, given, guard, "input")
        # What was saved inside is saved anew in backward, so the output is free to change.
        output = autograd.fresh(m, "checkpoint", call.place, history)
        output.storage.is_tensor, output.storage.is_exposed = tensor.storage.is_tensor, True
        return output if type(value) is Tensor else Unknown(tensor=output)

    def leave_each(value: Value) -> Value:
        if type(value) is not Sequence or value.kind != "tuple":
            return leave(value)
        flat = containers.joined(
            m, "tuple", containers.mapped(m, value, lambda item: m.spread(item, leave))
        )
        flat.fields = value.fields
        return flat

    return NONE if result is NONE else m.spread(result, leave_each)
