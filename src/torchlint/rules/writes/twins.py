"""Whether the out-of-place twin of a write gives the dtype and the strides that it left alone."""

from torchlint.analysis.model.events import Operation, Write
from torchlint.analysis.model.placement import MODES, covers
from torchlint.analysis.model.values import Instance
from torchlint.analysis.query import queries
from torchlint.analysis.semantics import placements
from torchlint.knowledge import operators
from torchlint.knowledge.operators import Form


def twin_forms(write: Write) -> list[Form]:
    """The forms of `add` for `add_`, of `__add__` for `+=`, and of `relu` for `inplace=True`."""
    name = write.operation
    name = f"__{name[3:]}" if name.startswith("__i") else name.removesuffix("_")
    twin = (
        operators.layer(write.by.layer)
        if type(write.by) is Instance
        else operators.operator(f"Tensor.{name}")
        or operators.operator(f"torch.nn.functional.{name}")
    )
    return [form for form in twin.forms if not form.mutates] if twin else []


def is_interchangeable(write: Write, operation: Operation) -> bool:
    """Whether a write equals its twin in float32, in half precision and under autocast."""
    forms = twin_forms(write)
    return bool(forms) and all(
        _keeps_strides(write, form) and all(_keeps_dtype(write, operation, form, m) for m in MODES)
        for form in forms
    )


def _keeps_strides(write: Write, form: Form) -> bool:
    return form.typing.keeps_strides or (form.layout == "contiguous" and write.tensor.is_row_major)


def _keeps_dtype(write: Write, operation: Operation, form: Form, mode: int) -> bool:
    own, rule = placements.of(write.tensor).dtype(mode), form.typing.dtypes[mode]
    if rule != "promoted":
        return own == rule or (rule == "float32" and own in ("default", "float64", "wide"))
    others = [name for name in form.typing.follows if name != form.operands[0]]
    if any(name not in operation.arguments and name not in form.scalars for name in others):
        return False
    return all(
        covers(own, placements.of(tensor).dtype(mode))
        for name in others
        if name in operation.arguments
        for tensor in queries.tensors(operation.arguments[name])
    )
