"""Results of a reentrant checkpoint that have lost their graph, on their way to a loss."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.utils._pytree import tree_flatten

from torchlint.trace.findings import Finding
from torchlint.trace.identity import IdentityMap
from torchlint.trace.ledger import Ledger, Record, node_of, sources
from torchlint.trace.naming import parameter_name
from torchlint.trace.stacks import Spot, Stack


class Cut(NamedTuple):
    checkpoint: Stack
    is_nested_output: bool
    source: Record | None  # something that should get a gradient


class Flow:
    """Values that are passed on wherever a gradient would flow back."""

    def __init__(self) -> None:
        self.values: IdentityMap[Any] = IdentityMap()

    def follow(self, name: str, operands: list[Tensor], results: list[Tensor]) -> None:
        if name == "detach":
            return
        if carrier := [tensor for tensor in sources(name, operands) if tensor in self.values]:
            for result in results:
                if result.is_floating_point() and result not in self.values:
                    self.values[result] = self.values[carrier[0]]


class Derivation(Flow):
    """Which results of a forward without a graph come from something trainable."""

    def __init__(self, ledger: Ledger) -> None:
        super().__init__()
        self._ledger = ledger

    def follow(self, name: str, operands: list[Tensor], results: list[Tensor]) -> None:
        for tensor in operands:
            if tensor.requires_grad and tensor not in self.values:
                self.values[tensor] = self._ledger.record(tensor)
        given = sources(name, operands)
        super().follow(name, sorted(given, key=lambda t: not isinstance(t, nn.Parameter)), results)


class LostGradients(Flow):
    def __init__(self) -> None:
        super().__init__()
        self._known: set[Spot | None] = set()

    def note_outputs(
        self, checkpoint: Stack, inputs: list[Tensor], outputs: Any, derivation: Derivation
    ) -> None:
        is_nested = any(tensor.requires_grad for tensor in inputs)
        for output in tree_flatten(outputs)[0]:
            if isinstance(output, Tensor) and output in derivation.values:
                if not output.requires_grad and node_of(output) is None:
                    self.values[output] = Cut(checkpoint, is_nested, derivation.values[output])

    def newly_reaching(self, losses: list[Tensor]) -> Iterator[Cut]:
        for cut in filter(None, map(self.values.get, losses)):
            if cut.checkpoint.line not in self._known:
                self._known.add(cut.checkpoint.line)
                yield cut


def lost_gradient(cut: Cut, ledger: Ledger) -> Finding:
    name = parameter_name(ledger, cut.source)
    loser = f"`{name}`" if name else "what its function uses"
    if cut.is_nested_output:
        code = "TL206"
        cause = "the loss uses a tensor that this reentrant checkpoint returns inside a container"
    else:
        code, cause = "TL207", "no tensor argument of this reentrant checkpoint requires grad"
    message = f"{cause}, so {loser} gets no gradient through it; pass `use_reentrant=False`"
    return Finding(code, message, cut.checkpoint)
