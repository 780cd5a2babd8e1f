"""What is remembered of a run. Each note dies with the storage or node that it is about."""

from collections import deque
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef

from torchlint.trace.identity import IdentityMap
from torchlint.trace.stacks import Stack

if TYPE_CHECKING:
    from torchlint.trace.segments import Segment

# Keys in a graph node's metadata.
STAMP, SEGMENT, FREED_BY = "torchlint.stamp", "torchlint.segment", "torchlint.freed_by"
# Every write after a save spoils it, so the latest few always hold a true cause.
WRITES_KEPT = 8
FIRST_SWEEP = 512
FIRST_OPERAND_ONLY = {"to", "type_as", "view_as", "expand_as", "reshape_as"}

# A node of the autograd graph. torch declares only a part of its interface.
Node = Any


class Write(NamedTuple):
    version: int  # after the write
    operation: str
    stack: Stack
    # Where the layer was built, if the write comes from its `inplace=True`.
    layer: Stack | None
    order: int


@dataclass(eq=False)
class Record:
    """The story of one storage, which a tensor shares with its views.

    Notes are kept on this: in torch 2.1, a `weakref` to the storage itself crashes Python.
    """

    # While this is held, no other storage gets the same address. It does not hold the data.
    storage: StorageWeakRef
    origin: Stack | None = None
    viewed_without_grad: Stack | None = None
    writes: deque[Write] = field(default_factory=lambda: deque(maxlen=WRITES_KEPT))

    @property
    def version(self) -> int | None:
        return self.writes[-1].version if self.writes else None

    def write_after(self, version: int) -> Write | None:
        return next((write for write in self.writes if write.version > version), None)


class Held(NamedTuple):
    """A tensor that an operation may have saved where the graph does not show it."""

    record: Record
    version: int
    shape: tuple[int, ...]


class Stamp(NamedTuple):
    """The operation that made a graph node, and those numbered from `first_node` below it."""

    operation: str
    stack: Stack
    first_node: int
    held: tuple[Held, ...]
    # The non-reentrant checkpoint that it ran in.
    checkpoint: "Segment | None"


class Ledger:
    def __init__(self) -> None:
        self.records: dict[int, Record] = {}
        self.layers: IdentityMap[Stack] = IdentityMap()
        # What `.data` returned. It shares the storage, but counts versions on its own.
        self.unchecked: IdentityMap[bool] = IdentityMap()
        self._next_sweep = FIRST_SWEEP
        self._writes = 0

    def record(self, tensor: Tensor) -> Record | None:
        try:
            storage = tensor.untyped_storage()
        except RuntimeError:  # It is sparse, or a wrapper.
            return None
        if found := self.records.get(storage._cdata):
            return found
        if len(self.records) >= self._next_sweep:
            self._sweep()
        record = self.records[storage._cdata] = Record(StorageWeakRef(storage))
        return record

    def held(self, tensors: list[Tensor]) -> tuple[Held, ...]:
        return tuple(
            Held(record, version_of(tensor), tuple(tensor.shape))
            for tensor in tensors
            if not tensor.is_nested and (record := self.record(tensor))
        )

    def note_write(self, tensor: Tensor, operation: str, stack: Stack, layer: Stack | None) -> None:
        if self.unchecked and (tensor if tensor._base is None else tensor._base) in self.unchecked:
            return
        record, version = self.record(tensor), version_of(tensor)
        # An operation inside this one may have told of the same write.
        if record and record.version != version:
            self._writes += 1
            record.writes.append(Write(version, operation, stack, layer, self._writes))

    def _sweep(self) -> None:
        for address, record in list(self.records.items()):
            if record.storage.expired():
                self.records.pop(address, None)
        self._next_sweep = max(FIRST_SWEEP, 2 * len(self.records))


def version_of(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


def node_of(tensor: Tensor) -> Node:
    try:
        return tensor.grad_fn
    except RuntimeError:  # It is a restricted view, and its base has been written to.
        return None


def sources(operation: str, operands: list[Tensor]) -> list[Tensor]:
    """The operands whose values, and not just shape, dtype or device, go into the result."""
    if operation.endswith("_like") or operation.startswith("new"):
        return []
    return operands[:1] if operation in FIRST_OPERAND_ONLY else operands


def tensors_in(values: Any) -> list[Tensor]:
    """The tensors among arguments or results, and in the lists of tensors among them."""
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, list | tuple) and value and isinstance(value[0], Tensor):
            found += [item for item in value if isinstance(item, Tensor)]
    return found
