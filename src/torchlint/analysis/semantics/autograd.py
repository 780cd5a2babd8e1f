"""The model of autograd: storages, graph nodes, saves and writes."""

from torchlint.analysis.model.events import InferenceUse, StaleView, Write
from torchlint.analysis.model.logic import FALSE, TRUE, Guard
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import (
    Choice,
    Const,
    Edges,
    GraphNode,
    History,
    Instance,
    Mapping,
    Restriction,
    Save,
    Sequence,
    Storage,
    Tensor,
    Unknown,
    Value,
)
from torchlint.analysis.semantics import placements
from torchlint.knowledge.names import MOVES

Tensors = list[tuple[Guard, Tensor]]
_DEEPEST_CONTAINER = 4


def as_tensor(value: Unknown) -> Tensor:
    """The tensor that an unknown value is, if it is one."""
    if value.tensor is None:
        value.tensor = Tensor(Storage(0, is_tensor=False), History(is_uncertain=True))
        value.tensor.placement = placement = placements.of_unknown(value)
        if placement and placement.device == "input":
            value.tensor.storage.number_like = frozenset({value.tensor.storage})
    return value.tensor


def known_tensor(value: Value) -> Tensor | None:
    """The tensor that a value is sure to be."""
    if type(value) is Unknown and value.tensor and value.tensor.storage.is_tensor:
        return value.tensor
    return value if type(value) is Tensor else None


class _Tracked(Tensors):
    """The options of a value that requires grad in every run, however intricate their guards."""


def tensors_in(m: Machine, value: Value, depth: int = 0) -> Tensors:
    """All that may be a tensor in a value, through containers and plain objects."""
    if type(value) is Tensor:
        return [(TRUE, value)]
    if type(value) is Unknown:
        return [] if value.kind else [(TRUE, as_tensor(value))]
    if type(value) is Const:
        return []
    if type(value) is Choice:
        parts = value.options
        if all(map(_is_tracked, parts)):
            return _Tracked((guard, tensors_in(m, option)[0][1]) for guard, option in parts)
    elif type(value) is Sequence:
        parts, depth = value.items, depth + 1
    elif type(value) is Mapping:
        parts, depth = [(TRUE, slot) for slot in value.slots.values()], depth + 1
    elif type(value) is Instance and not value.network:
        parts, depth = [(TRUE, slot) for slot in value.attributes.values()], depth + 2 - depth % 2
    else:
        return []
    if depth > _DEEPEST_CONTAINER:
        if any(type(part) is Tensor and part.history.node for _, part in parts):
            m.budget.note("its tensors lie too deep in containers")
        return []
    both = m.logic.both
    return [
        (guard, tensor)
        for outer, part in parts
        for inner, tensor in tensors_in(m, part, depth)
        if (guard := both(outer, inner))
    ]


def _is_tracked(option: tuple[Guard, Value]) -> bool:
    value = option[1]
    tensor = value.tensor if type(value) is Unknown and not value.kind else value
    return type(tensor) is Tensor and tensor.history.needs_grad == TRUE


def is_always_tracked(tensors: Tensors) -> bool:
    return type(tensors) is _Tracked


def edges_to(m: Machine, tensors: Tensors) -> Edges:
    both = m.logic.both
    return [
        (edge, history.node)
        for guard, tensor in tensors
        if (history := tensor.history).node and (edge := both(guard, history.needs_grad))
    ]


def needs_grad(m: Machine, tensors: Tensors) -> Guard:
    if is_always_tracked(tensors):
        return TRUE
    result = FALSE
    for guard, tensor in tensors:
        if needs := tensor.history.needs_grad:
            result = m.logic.either(result, m.logic.both(guard, needs))
    return result


def record(
    m: Machine,
    operation: str,
    place: Place,
    inputs: Tensors,
    single_use: bool,
    needs: Guard = FALSE,
) -> History:
    """The history of a result that is computed from these inputs in the current grad mode.

    `needs` is the runs in which some input is known to require grad.
    """
    if not m.grad:
        return History()
    logic, parents, is_uncertain = m.logic, [], False
    for guard, tensor in inputs:
        history = tensor.history
        is_uncertain = is_uncertain or history.is_uncertain
        if history.node and (edge := logic.both(guard, history.needs_grad)):
            parents.append((edge, history.node))
            needs = TRUE if edge == TRUE else logic.either(needs, edge)
        if tensor.restriction and tensor.storage.writes:
            _note_stale_view(m, place, guard, tensor)
    needs = logic.both(needs, m.grad)
    guard = logic.both(m.path, needs)
    if not guard:
        return History(None, FALSE, is_uncertain)
    node = GraphNode(operation, place, m.tick(), guard, parents, single_use)
    return History(node, TRUE if guard == m.path else needs, is_uncertain)


def _note_stale_view(m: Machine, place: Place, guard: Guard, view: Tensor) -> None:
    restriction, write = view.restriction, view.storage.writes[-1]
    if restriction and restriction.place.time < write.time and not write.tensor.restriction:
        guard = m.logic.all_of(m.path, guard, restriction.guard, view.history.needs_grad, m.grad)
        m.journal.add(StaleView(place, guard, m.tick(), restriction, write))


def save(
    m: Machine, node: GraphNode, tensor: Tensor, guard: Guard, role: str, needs_gpu: bool = False
) -> None:
    if guard := m.logic.both(guard, node.guard):
        saved = Save(node, tensor.storage, guard, m.tick(), role, needs_gpu)
        node.saves.append(saved)
        tensor.storage.saves.append(saved)
        if tensor.storage.inference and node.place and not m.region.autocast:
            m.journal.add(InferenceUse(node.place, guard, m.clock, tensor.storage, False))


def fresh(m: Machine, operation: str, place: Place, history: History | None = None) -> Tensor:
    storage = Storage(m.tick(), operation, place)
    storage.inference = m.region.inference
    return Tensor(storage, history or History())


def leaf(m: Machine, storage: Storage, needs: Guard) -> Tensor:
    return Tensor(storage, History(GraphNode("leaf", None, m.tick(), TRUE, []), needs))


def view(m: Machine, base: Tensor, operation: str, place: Place, is_contiguous: bool) -> Tensor:
    if base.restriction and base.storage.writes:
        _note_stale_view(m, place, TRUE, base)
    history, restriction = base.history, base.restriction
    if not m.possible(m.grad):
        restriction = Restriction("no_grad", operation, place, TRUE, history.needs_grad)
        history = History()
    placement = placements.of(base)
    return Tensor(base.storage, history, True, is_contiguous, restriction, placement=placement)


def detached(base: Tensor) -> Tensor:
    return Tensor(base.storage, History(), False, base.is_contiguous, placement=placements.of(base))


def copy_or_alias(m: Machine, base: Tensor, operation: str, place: Place) -> Tensor:
    """Findings take it for a copy, and fixes allow for an alias."""
    result = fresh(m, operation, place, record(m, operation, place, [(TRUE, base)], False))
    result.storage.is_tensor, result.placement = base.storage.is_tensor, placements.of(base)
    result.storage.inference = base.storage.inference if m.region.inference else None
    base.storage.is_exposed = result.storage.is_exposed = True
    return result


def set_needs_grad(m: Machine, tensor: Tensor, needs: Guard, where: Guard = TRUE) -> None:
    history = tensor.history
    if history.node is None:
        # A tensor of unknown origin may not be a leaf.
        place = m.here(m.frame.scope.module.ir) if history.is_uncertain else None
        history.node = GraphNode("leaf", place, m.tick(), TRUE, [])
    if tensor.storage.time > m.frame.scope.time and m.path == m.frame.scope.born and where == TRUE:
        history.needs_grad = needs
    else:
        history.needs_grad = m.logic.choose(m.logic.both(m.path, where), needs, history.needs_grad)


def disown_history(history: History) -> None:
    """The value is a module, so the unseen call that gave it was a constructor and no layer."""
    node, history.node, history.needs_grad = history.node, None, FALSE
    while node and node.place:
        for saved in node.saves:
            saved.guard = FALSE
        parents, node.parents, node.single_use = node.parents, [], False
        node = parents[0][1] if parents and node.operation in MOVES else None


def write(
    m: Machine, target: Tensor, guard: Guard, operation: str, place: Place, result: History
) -> Write:
    """Write in place. `result` is the history that the target has afterwards."""
    logic, history, storage = m.logic, target.history, target.storage
    guard = logic.both(m.path, guard)
    is_tracked = result.needs_grad
    if target.restriction:
        is_tracked = logic.either(is_tracked, target.restriction.base_needs_grad)
    event = Write(
        place,
        guard,
        m.tick(),
        target,
        operation,
        m.grad,
        history.needs_grad if history.is_leaf else FALSE,
        is_tracked,
        m.is_speculative and (storage.time < m.frame.scope.time or bool(storage.role)),
        dict(m.frame.scope.variables) if m.frame.in_project else {},
        in_backward_of=m.in_backward_of,
    )
    frame = m.frame
    while frame.in_project and frame.called_at and storage.time < frame.scope.time:
        frame = frame.called_at.frame
        event.callers_variables.append(dict(frame.scope.variables))
    if storage.inference and not m.region.inference:
        m.journal.add(InferenceUse(place, guard, m.clock, storage, True))
    storage.writes.append(event)
    history.is_uncertain = history.is_uncertain or result.is_uncertain
    if result.node and not (history.is_leaf and history.needs_grad):
        parents = [(guard, result.node)]
        if history.node:
            parents.append((history.needs_grad, history.node))
        history.node = GraphNode(operation, place, m.tick(), TRUE, parents)
        history.needs_grad = logic.either(history.needs_grad, logic.both(guard, result.needs_grad))
    return m.journal.add(event)


def write_untracked(
    m: Machine, target: Tensor, guard: Guard, operation: str, place: Place
) -> Write:
    """Write as under `no_grad`, which still bumps the version."""
    event = write(m, target, guard, operation, place, History())
    event.grad = FALSE
    return event


def expose(m: Machine, value: Value) -> None:
    """Note that a value is kept where other code can reach it."""
    for _, tensor in tensors_in(m, value):
        tensor.storage.is_exposed = True
