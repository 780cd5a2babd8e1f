"""What is known of a strided tensor: what makes it contiguous, and what needs no copy of it."""

from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.values import Sequence, Swap, Tensor, Value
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


def cuts_features(m: Machine, name: str, arguments: dict[str, Value], base: Tensor) -> bool:
    """Whether the parts are cut from the last dimension, so that each is rows of a matrix."""
    return name != "unbind" and base.is_contiguous and constant(m, arguments.get("dim")) == -1


def can_view(name: str, arguments: dict[str, Value], base: Tensor) -> bool:
    """Whether a reshape gives a view. One of a cut of features does, if it splits off heads."""
    if base.is_contiguous:
        return True
    is_cut = base.is_matrix and base.restriction is not None
    return is_cut and name == "reshape" and len(_flat(list(arguments.values())[1:])) > 3


def _flat(values: list[Value]) -> list[Value]:
    return [
        part
        for value in values
        for part in (
            _flat([item for _, item in value.items]) if type(value) is Sequence else [value]
        )
    ]
