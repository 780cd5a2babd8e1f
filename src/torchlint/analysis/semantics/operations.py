"""Apply one of torch's operators, as the operator table describes it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from torchlint.analysis.model.events import Operation
from torchlint.analysis.model.logic import FALSE, TRUE
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.placement import Placement, UnknownDtype, always
from torchlint.analysis.model.places import Call, Place
from torchlint.analysis.model.values import (
    External,
    History,
    Restriction,
    Sequence,
    Tensor,
    Unknown,
    Value,
    is_constant,
    options_of,
)
from torchlint.analysis.semantics import (
    autograd,
    casts,
    forms,
    layouts,
    mixtures,
    placements,
    results,
)
from torchlint.analysis.semantics.autograd import Tensors
from torchlint.analysis.semantics.conditions import truth
from torchlint.analysis.semantics.networks import is_stand_in, opaque_call, parameters_behind
from torchlint.knowledge import gpu, operators
from torchlint.knowledge.names import MATRIX_PRODUCTS
from torchlint.knowledge.operators import Form, Operator, Returns, Save

_FLOAT32 = ("torch.float", "torch.float32")
_ALIASING = frozenset({"same", "view", "reshaped", "cast", "detached", "views"})


def call_operator(
    m: Machine, name: str, operator: Operator, call: Call, is_torch: bool = True
) -> Value:
    """`name` is the operator's short name, which messages use."""
    if name == "einsum":
        call = forms.einsum_call(m, operator, call)
        if len(call.positional) == 2:  # it may only rearrange its operand
            return opaque_call(m, "torch.einsum", call.values(), call.place)
    selected = forms.select(m, operator.forms, operator.defaults, call)
    if selected is None:
        return opaque_call(m, name, call.values(), call.place)
    form, arguments = selected
    if call.more_keywords:
        arguments.setdefault("**", Unknown())  # they may name a device or a dtype
    if "dropout" in name:
        default = FALSE if "alpha" in name else TRUE
        training = truth(m, arguments["training"]) if "training" in arguments else default
        drop = partial(apply, m, name, form, arguments, call.place, is_torch=is_torch)
        return dropout(m, arguments.get("p"), training, arguments, call.place, drop)
    return apply(m, name, form, arguments, call.place, is_torch=is_torch)


def dropout(
    m: Machine,
    rate: Value | None,
    training: int,
    arguments: dict[str, Value],
    place: Place,
    drop: Callable[[], Value],
) -> Value:
    """Dropout that drops nothing returns its input itself."""

    def run() -> Value:
        m.note_effect("dropout", place)
        return drop()

    is_idle = int(not m.possible(training) or is_constant(rate, 0))
    if not is_idle and type(rate) is Unknown and rate.default and rate.default.value == 0:
        is_idle = m.fact((rate, "is off"))  # a rate is there to be set
    return m.branch(is_idle, lambda: arguments.get("input", Unknown()), run)


def apply(
    m: Machine,
    name: str,
    form: Form,
    arguments: dict[str, Value],
    place: Place,
    by: Value | None = None,
    is_torch: bool = True,
) -> Value:
    """`is_torch` is false if the operands may be arrays or numbers instead."""
    operands: dict[str, Tensors] = {}
    used = []
    for operand in form.operands:
        if (value := arguments.get(operand)) is not None:
            operands[operand] = tensors = autograd.tensors_in(m, value)
            if m.segment and type(value) is Sequence and value.time < m.segment.time:
                m.note_effect("read", place, value)
            for _, tensor in tensors:
                used.append(tensor)
                if is_torch and operand not in form.scalars:
                    tensor.storage.is_tensor = True
    if m.frame.in_project:
        m.journal.add(Operation(place, m.path, m.clock, name, arguments, used, m.grad))
    if m.segment and "generator" in arguments:
        m.note_effect("generator", place, arguments["generator"])

    first = arguments.get(form.operands[0]) if form.operands else None
    if form.returns in _ALIASING and not form.mutates and not form.saves:
        if first is None or form.returns == "same":
            return first or Unknown()
        return m.spread(first, partial(_alias, m, name, form, arguments, place))

    if len(used) > 1:
        mixtures.note(m, name, form.typing, arguments, operands, place)
    inputs: Tensors = []
    needs = FALSE
    for operand in form.differentiable:
        if given := operands.get(operand):
            inputs += given
            needs = TRUE if autograd.is_always_tracked(given) else needs
    history = autograd.record(m, name, place, inputs, form.single_use, needs)
    saves = form.saves + gpu.SAVES.get(name, ()) if history.node else ()
    for saved in saves:
        if not saved.tensor.startswith("result"):
            _save(m, saved, history, operands, None)
    written: Tensors = []
    for operand in form.mutates:
        written += operands.get(operand, ()) if "self." not in operand else ()
    result: Value
    if "out" in arguments and (targets := autograd.tensors_in(m, arguments["out"])):
        result, written = arguments["out"], targets
    elif form.returns == "same" and first:
        result = first
    else:
        sources = operands.get(form.operands[0], []) if form.operands else []
        result = _create(m, name, form, form.returns, history, sources, place)
        _place(result, results.result(m, name, form, arguments, operands, place))
    for guard, tensor in written:
        write_all(m, tensor, guard, name, place, history, by)
        if form.layout == "strided":
            tensor.is_contiguous = False
    for saved in saves:
        if saved.tensor.startswith("result"):
            _save(m, saved, history, operands, result)
    return result


def write_all(
    m: Machine,
    target: Tensor,
    guard: int,
    name: str,
    place: Place,
    result: History,
    by: Value | None = None,
) -> None:
    """Write to a tensor, and to each parameter that it stands for."""
    event = autograd.write(m, target, guard, name, place, result)
    event.by, members = by, parameters_behind(m, target.storage)
    real = [(TRUE, parameter) for _, parameter in members if not is_stand_in(parameter)]
    if real:
        event.on_leaf = m.logic.both(event.on_leaf, autograd.needs_grad(m, real))
    if (source := target.storage.place) and target.storage.group and source.guard != m.path:
        guard = m.logic.both(guard, m.logic.atom("doubtful"))  # only some of them are picked
    for present, parameter in members:
        if parameter.storage.saves:
            autograd.write_untracked(m, parameter, m.logic.both(guard, present), name, place)


def _save(
    m: Machine, saved: Save, history: History, operands: dict[str, Tensors], result: Value | None
) -> None:
    """Save an operand, or a part of the result if there is one."""
    needed = FALSE if saved.needed_by else TRUE
    for operand in saved.needed_by:
        needed = m.logic.either(needed, autograd.needs_grad(m, operands.get(operand, [])))
        if needed == TRUE:
            break
    if not needed or history.node is None:
        return
    part = result
    for position in saved.tensor.split(".")[1:] if result else ():
        part = part.items[int(position)][1] if type(part) is Sequence else None
    for guard, tensor in autograd.tensors_in(m, part) if part else operands.get(saved.tensor, ()):
        is_folded = tensor.is_matrix and history.node.operation in MATRIX_PRODUCTS
        if tensor.is_contiguous or is_folded or not saved.only_contiguous:
            role = saved.tensor.partition(".")[0] if result else saved.tensor
            where = m.logic.both(guard, needed)
            autograd.save(m, history.node, tensor, where, role, not saved.needed_by)


def _create(
    m: Machine,
    name: str,
    form: Form,
    kind: Returns,
    history: History,
    sources: Tensors,
    place: Place,
) -> Value:
    if isinstance(kind, tuple):
        parts = m.sequence(
            "tuple", [_create(m, name, form, part, history, sources, place) for part in kind]
        )
        parts.fields = form.fields
        return parts
    if kind == "tensors":
        items = [_create(m, name, form, "new", history, sources, place) for _ in range(2)]
        return m.sequence("tuple", items, exact=False)
    if kind in ("number", "shape"):
        return Unknown(kind)
    own = (
        History()
        if kind == "constant"
        else History(history.node, history.needs_grad, history.is_uncertain)
    )
    tensor = autograd.fresh(m, name, place, own)
    tensor.is_contiguous = form.layout != "strided"
    is_row_major = form.typing.keeps_strides and bool(sources)
    for _, source in sources:
        is_row_major = is_row_major and source.is_row_major
        if form.layout == "preserved" and not source.is_contiguous:
            tensor.is_contiguous, tensor.swapped = False, source.swapped
        if form.layout == "preserved" and len(sources) == 1:
            tensor.features = source.features
        if kind not in ("new", "constant"):
            source.storage.is_exposed = tensor.storage.is_exposed = True
    tensor.is_row_major = is_row_major or form.layout == "contiguous"
    if kind == "other":
        tensor.storage.is_tensor = False
        return Unknown(tensor=tensor)
    return tensor


def _place(result: Value, placement: Placement) -> None:
    """The table describes the first tensor of a result. The others are on its device."""
    if type(result) is Sequence:
        beside = placement._replace(dtypes=always(UnknownDtype()), dtype_from=None)
        for position, (_, item) in enumerate(result.items):
            _place(item, beside if position and result.exact else placement)
    elif type(result) is Tensor:
        result.placement = placement


def _alias(
    m: Machine, name: str, form: Form, arguments: dict[str, Value], place: Place, value: Value
) -> Value:
    base = autograd.as_tensor(value) if type(value) is Unknown else value
    if type(base) is not Tensor:
        return Unknown()
    if form.returns == "views":
        views = sibling_views(m, base, name, place)
        layouts.cut(m, name, arguments, base, views)
        return views
    if form.returns == "detached":
        return autograd.detached(base)
    if form.returns == "cast":
        placement = casts.converted(name, form, base, arguments, place)
        leaves_cpu = placements.of(base).is_left_behind and not placement.is_left_behind
        if not leaves_cpu and _changes_nothing(name, base, arguments):
            same = placements.of(base)._replace(dtypes=placement.dtypes)
            return replace(base, placement=same._replace(dtype_from=placement.dtype_from))
        result = autograd.copy_or_alias(m, base, name, place)
        result.is_contiguous, result.placement = base.is_contiguous, placement
        return result
    if form.returns == "reshaped" and not layouts.can_view(name, arguments, base):
        result = autograd.copy_or_alias(m, base, name, place)
    elif name == "contiguous":
        return base
    else:
        is_contiguous = form.layout != "strided" and base.is_contiguous
        result = autograd.view(m, base, name, place, is_contiguous)
        result.is_matrix = name in ("t", "T")
        layouts.follow(m, name, arguments, base, result)
    result.placement = results.rearranged(form, base, arguments)
    return result


def moved(m: Machine, name: str, base: Tensor, call: Call) -> Placement:
    """Where a method that modules have too puts its receiver, if that is a tensor."""
    method = operators.operator(f"Tensor.{name}")
    call = call.passing([base, *call.positional])
    selected = method and forms.select(m, method.forms, method.defaults, call)
    if not selected:
        return placements.unknown()
    return casts.converted(name, selected[0], base, selected[1], call.place)


def _changes_nothing(name: str, base: Tensor, arguments: dict[str, Value]) -> bool:
    """Whether a cast asks for float32 or another's dtype or device, as an activation has."""
    history = base.history
    if history.needs_grad == FALSE or history.is_leaf or placements.of(base).is_cast:
        return False
    targets = [value for key, value in arguments.items() if key in ("dtype", "device", "other")]
    if type(rest := arguments.get("arguments")) is Sequence:
        targets += [value for _, value in rest.items]
    return name in ("float", "type_as") or (
        name == "to"
        and all(
            (type(target) is External and target.name in _FLOAT32)
            or (type(target) is Unknown and (casts.is_dtype(target) or casts.is_device(target)))
            for value in targets
            for _, target in options_of(value)
        )
    )


def sibling_views(m: Machine, base: Tensor, name: str, place: Place) -> Sequence:
    """The outputs of `chunk` and the like."""
    views = [autograd.view(m, base, name, place, False) for _ in range(2)]
    for part in views:
        part.restriction = part.restriction or Restriction("siblings", name, place)
        if name in ("unbind", "iteration"):
            part.placement = placements.with_axes(base, None)
    return m.sequence("tuple", list(views), exact=False)
