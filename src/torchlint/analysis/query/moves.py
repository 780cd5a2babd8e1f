"""Where the analysis has seen a model moved to a device, or cast to a dtype."""

from collections.abc import Container, Iterator
from typing import NamedTuple

from torchlint.analysis.model.events import Event, Invocation, Journal
from torchlint.analysis.model.placement import Placement
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Builtin, External, Instance, Unknown, Value
from torchlint.analysis.query import queries
from torchlint.analysis.semantics import casts
from torchlint.ir import nodes
from torchlint.knowledge import names
from torchlint.knowledge import placement as facts


class Cast(NamedTuple):
    place: Place
    dtype: str  # "" if it is not known


def moved_off_cpu(journal: Journal, placement: Placement, use: Event) -> Place | None:
    """The call that has put a tensor, or the model that it follows, on what may be a GPU."""
    if placement.device != "model":
        return placement.device_from if placement.device in ("accelerator", "chosen") else None
    for method, call in _moves(journal, placement.owner, use):
        target = call.call.get(0, "device")
        if method in facts.DEVICE_METHODS:
            return None if method == "cpu" else call.place
        if method == "to" and target and not casts.is_dtype(target):
            is_device = casts.is_device(target) or "device" in call.call.keywords
            return call.place if is_device and _may_be_gpu(journal, target, call) else None
    return None


def _may_be_gpu(journal: Journal, device: Value, move: Invocation) -> bool:
    """`x.device` is wherever `x` is by then."""
    if lender := casts.lender_of(device, "device"):
        return lender.device == "input" or moved_off_cpu(journal, lender, move) is not None
    return casts.device_named(device) != "cpu"


def model_cast(
    journal: Journal, placement: Placement, use: Event, moving: list[Invocation] | None = None
) -> Cast | None:
    """The latest call that may have changed the dtype of the model that a tensor follows.

    A caller with many uses passes `moving_calls`, so that the journal is searched once.
    """
    for method, call in _moves(journal, placement.owner, use, moving):
        if dtype := facts.DTYPES.get(f"torch.{method}"):
            return Cast(call.place, dtype)
        for given in filter(casts.is_dtype, call.call.values()):
            return Cast(call.place, facts.DTYPES[given.name] if type(given) is External else "")
        if method == "type" or "dtype" in call.call.keywords or len(call.call.positional) > 1:
            return Cast(call.place, "")
    return None


def moving_calls(journal: Journal) -> list[Invocation]:
    return [
        call
        for call in journal.all(Invocation)
        if type(call.callee) is Builtin and call.callee.name in names.MOVES
    ]


def _moves(
    journal: Journal, model: Value | None, use: Event, moving: list[Invocation] | None = None
) -> Iterator[tuple[str, Invocation]]:
    """Newest first."""
    holders = queries.holders(model) if model else ()
    networks = {held.network for held in holders if isinstance(held, Instance | Unknown)} - {None}
    if not networks:
        return
    for call in reversed(moving_calls(journal) if moving is None else moving):
        method = call.callee
        if call.time < use.time and type(method) is Builtin:
            if getattr(method.receiver, "network", None) in networks:
                if journal.logic.overlap(call.guard, use.guard):
                    yield method.name, call


def asks_about(place: Place, *attributes: str) -> bool:
    """Whether a branch in a place's function, or around a call of it, tests such an attribute.

    Such code allows for several devices or dtypes, in a way that the guards do not relate.
    """
    return any(_reads(test, attributes) for test in _tests_around(place))


def allows_for_devices(place: Place) -> bool:
    """Whether the code asks which device is in use, or moves to the GPU in only some runs."""
    return any(map(_asks_for_device, _tests_around(place))) or any(
        not _is_inside(caller, branch) and _moves_to_gpu(branch)
        for caller in place.stack()
        if caller is place or caller.in_forward
        for branch in _branches(caller)
    )


def _asks_for_device(test: list[nodes.Node]) -> bool:
    """By an attribute, or by a device's name, as in `where != "cpu"`."""
    texts = (node.value for node in nodes.walk(*test) if type(node) is nodes.Literal)
    return _reads(test, ("device", *facts.DEVICE_TESTS)) or any(
        type(text) is str and facts.DEVICE_NAME.fullmatch(text) for text in texts
    )


def _tests_around(place: Place) -> Iterator[list[nodes.Node]]:
    for caller in place.stack():
        for branch in _branches(caller):
            if (caller is place or _is_inside(caller, branch)) and not _names_devices(branch):
                yield [branch.test, *_variables_tested(caller, branch)]


def _variables_tested(place: Place, branch: nodes.If | nodes.Conditional) -> list[nodes.Node]:
    """What they are set to before the branch, as by `before = x.dtype`."""
    tested = {node.name for node in nodes.walk(branch.test) if type(node) is nodes.Name}
    return [
        node.value
        for node in _code_around(place)
        if type(node) is nodes.Assign and node.value and node.end <= branch.start
        if not any(type(part) is nodes.Call for part in nodes.walk(node.value))
        if any(type(target) is nodes.Name and target.name in tested for target in node.targets)
    ]


def _names_devices(branch: nodes.If | nodes.Conditional) -> bool:
    """As `"cuda" if available else "cpu"` does, which only chooses one."""
    return type(branch) is nodes.Conditional and type(branch.otherwise) is nodes.Literal


def _moves_to_gpu(branch: nodes.If | nodes.Conditional) -> bool:
    arms = [part for part in nodes.children(branch) if part is not branch.test]
    return _reads(arms, facts.DEVICE_TESTS)


def _branches(place: Place) -> list[nodes.If | nodes.Conditional]:
    return [node for node in _code_around(place) if isinstance(node, nodes.If | nodes.Conditional)]


def _code_around(place: Place) -> Iterator[nodes.Node]:
    around = [node for node in place.module.ir.body if _is_inside(place, node)]
    return nodes.walk(*(place.function.node.body if place.function else around))


def _is_inside(place: Place, node: nodes.Node) -> bool:
    return node.start <= place.node.start < node.end


def _reads(code: list[nodes.Node], attributes: Container[str]) -> bool:
    return any(type(n) is nodes.Attribute and n.name in attributes for n in nodes.walk(*code))
