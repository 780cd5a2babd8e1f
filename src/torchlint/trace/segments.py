"""A checkpointed call, and whether its recomputation does what its forward did."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from torch import Tensor

from torchlint.trace.findings import Finding
from torchlint.trace.ledger import Held, Ledger, Record
from torchlint.trace.samples import Sample, random_state, sample
from torchlint.trace.stacks import Spot, Stack, capture, spot_in_segment

OPERATIONS_SAMPLED = 400
# These read running statistics, which change with each run and take no part in its result.
NORMS = {"batch_norm", "instance_norm"}
UNINITIALISED = {"empty", "empty_like", "empty_strided", "new", "new_empty", "new_empty_strided"}
PURE = "make the function depend on its arguments alone"

Site = tuple[str, Spot | None]


class Kind(Enum):
    REENTRANT = auto()
    NON_REENTRANT = auto()
    # A custom Function that is handed a callable. It may be a checkpoint, or a solver.
    CUSTOM = auto()


class Operands(NamedTuple):
    tensors: list[Sample]
    numbers: list[float]
    random_state: int | None

    def has_inputs_of(self, other: "Operands") -> bool:
        return (
            len(self.tensors) == len(other.tensors)
            and all(map(Sample.is_like, self.tensors, other.tensors))
            and repr(self.numbers) == repr(other.numbers)
        )

    def is_like(self, other: "Operands") -> bool:
        return self.random_state == other.random_state and self.has_inputs_of(other)


@dataclass(eq=False)
class Segment:
    kind: Kind
    stack: Stack
    inputs: tuple[Held, ...]
    has_nested_inputs: bool
    is_sampled: bool
    forward: defaultdict[Site, list[Operands]] = field(default_factory=lambda: defaultdict(list))
    is_reported: bool = False

    def other_tensors(self) -> Finding:
        """For a difference that torch has noticed and the samples have not."""
        what = "saves other tensors than its forward did"
        return Finding("TL209", f"the recomputation of this checkpoint {what}; {PURE}", self.stack)


class Pass:
    """One run of a segment's function."""

    def __init__(self, segment: Segment, ledger: Ledger, is_recomputation: bool) -> None:
        self.segment, self.is_recomputation = segment, is_recomputation
        self._ledger = ledger
        self._visits: Counter[Site] = Counter()
        self._uninitialised: set[Record | None] = set()
        self._difference: Finding | None = None
        self._starts_alike: bool | None = None

    def before(self, name: str, tensors: list[Tensor], args: Any, kwargs: dict[str, Any]) -> None:
        if not tensors or name == "detach" or self._visits.total() >= OPERATIONS_SAMPLED:
            return
        # A custom Function calls a layer of torch's from two different lines of its own.
        site = name, spot_in_segment(or_in_layer=self.segment.kind is Kind.CUSTOM)
        self._visits[site] += 1
        if not self.is_recomputation:
            self.segment.forward[site].append(self._operands(name, tensors, args, kwargs))
            return
        # Only what both runs do is compared: a forward may fill a cache that the other finds full.
        earlier = self.segment.forward.get(site, [])
        visit = self._visits[site] - 1
        if self._difference or visit >= len(earlier) or not any(t.requires_grad for t in tensors):
            return
        operands = self._operands(name, tensors, args, kwargs)
        if self._starts_alike is None:
            self._starts_alike = operands.has_inputs_of(earlier[visit])
        if not any(map(operands.is_like, [earlier[visit], *earlier])):
            self._difference = _difference(self.segment, name, earlier[visit], operands)

    def after(self, name: str, results: list[Tensor]) -> None:
        if name in UNINITIALISED:
            self._uninitialised.update(map(self._ledger.record, results))

    def difference(self) -> Finding | None:
        if self.segment.kind is Kind.CUSTOM:
            # A solver's backward calls the function too, but with other inputs or more often.
            forward = self.segment.forward
            shared = forward.keys() & self._visits.keys()
            if not self._starts_alike or any(len(forward[s]) != self._visits[s] for s in shared):
                return None
        return self._difference

    def _operands(
        self, name: str, tensors: list[Tensor], args: Any, kwargs: dict[str, Any]
    ) -> Operands:
        read = tensors[:1] + [t for t in tensors[1:] if name not in NORMS or t.requires_grad]
        numbers = [v for v in (*args, *kwargs.values()) if isinstance(v, int | float)]
        # A recomputation stops once it has what it needs, so nothing may read a last mask.
        draws = "dropout" in name and kwargs.get("training") and kwargs.get("p")
        return Operands(
            [self._sample(tensor) for tensor in read],
            [] if name in NORMS else numbers,
            random_state(tensors[0]) if draws else None,
        )

    def _sample(self, tensor: Tensor) -> Sample:
        found = sample(tensor, self._ledger)
        # Memory that is filled piece by piece holds anything meanwhile, so only its shape counts.
        is_unfilled = self._uninitialised and self._ledger.record(tensor) in self._uninitialised
        return found._replace(values=[]) if is_unfilled else found


def _difference(segment: Segment, name: str, first: Operands, second: Operands) -> Finding:
    pairs = zip(first.tensors, second.tensors, strict=False)
    if any(a.weights and b.weights and a.weights is not b.weights for a, b in pairs):
        code, what = "TL204", "uses other weights than its forward did"
        remedy = "bind the layer when the function is made, or pass it as an argument"
    elif first.has_inputs_of(second):
        code, what = "TL217", "draws other random numbers than its forward did"
        remedy = "preserve the random state"
    else:
        code, what = "TL209", "computes with other values than its forward did"
        remedy = PURE
    message = f"the recomputation of this checkpoint {what}, so the gradients are wrong; {remedy}"
    return Finding(code, message, segment.stack, ((_here(segment), f"`{name}` differs first"),))


def _here(segment: Segment) -> Stack:
    """A layer of torch's that is checkpointed whole has no line of its own."""
    return capture() if spot_in_segment() else segment.stack
