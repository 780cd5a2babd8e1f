"""What is known of a strided tensor: what makes it contiguous, and what needs no copy of it."""

from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.values import Sequence, Swap, Tensor, Unknown, Value
from torchlint.analysis.semantics.conditions import constant

HEADS: Swap = (1, 2)
_TRANSPOSITIONS = frozenset({"transpose", "swapaxes", "swapdims"})


def follow(m: Machine, name: str, arguments: dict[str, Value], base: Tensor, view: Tensor) -> None:
    """Note the layout of a view that exchanges two dimensions."""
    if name != "permute" and name not in _TRANSPOSITIONS:
        return
    numbers = [constant(m, part) for part in _flat(list(arguments.values())[1:])]
    if name == "permute":
        numbers = [at for at, number in enumerate(numbers) if number != at]
    axes = sorted(number for number in numbers if isinstance(number, int))
    if len(axes) == len(numbers) == 2:
        swap = axes[0], axes[1]
        view.is_contiguous = base.swapped == swap and not base.is_contiguous
        view.swapped = swap if base.is_contiguous else None


def cut(m: Machine, name: str, arguments: dict[str, Value], base: Tensor, parts: Sequence) -> None:
    """Note the layout of the parts that `chunk` and the like cut from the features or channels."""
    dimension = constant(m, arguments.get("dim"))
    for _, part in parts.items if name != "unbind" and base.is_contiguous else ():
        if type(part) is Tensor:
            part.is_matrix, part.is_dense_per_sample = dimension == -1, dimension == 1


def can_view(name: str, arguments: dict[str, Value], base: Tensor) -> bool:
    """Whether a reshape gives a view. One of a cut does, if it splits off heads."""
    if base.is_contiguous:
        return True
    sizes = _flat(list(arguments.values())[1:]) if name == "reshape" else []
    if base.is_dense_per_sample and sizes:
        # A size that is not computed is taken for the batch's.
        return type(sizes[0]) is Unknown and sizes[0].kind == "number" and not sizes[0].operands
    return base.is_matrix and base.restriction is not None and len(sizes) > 3


def _flat(values: list[Value]) -> list[Value]:
    return [
        part
        for value in values
        for part in (
            _flat([item for _, item in value.items]) if type(value) is Sequence else [value]
        )
    ]
