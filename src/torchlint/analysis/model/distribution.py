"""What the interpreter records of a program that runs as several ranks."""

from dataclasses import dataclass
from typing import Literal

from torchlint.analysis.model.events import Event
from torchlint.analysis.model.logic import Guard
from torchlint.analysis.model.values import GraphNode, Instance, Tensor, Value
from torchlint.ir import nodes


@dataclass(slots=True, eq=False, repr=False)
class Wrapping(Event):
    """A module is spread over the ranks. Each option is None if it is not known."""

    kind: Literal["ddp", "fsdp", "fully_shard"]
    module: Value
    wrapper: Instance | None  # `fully_shard` works in place
    trainable: list[tuple[Guard, Tensor]]
    framework: str = ""  # what wraps it, if the program does not do so itself
    finds_unused: bool | None = False
    static_graph: bool | None = False
    broadcasts_buffers: bool | None = True
    keeps_parameters: bool | None = True  # an optimizer that was made before still has them
    shards_gradients: bool | None = False  # as plain tensors, of which each rank has a part


@dataclass(slots=True, eq=False, repr=False)
class WrapperCall(Event):
    """A forward through a wrapper, which lasts from `time` to `end`."""

    wrapping: Wrapping
    grad: Guard
    end: int = 0

    def holds(self, time: int) -> bool:
        return self.time <= time <= self.end


@dataclass(slots=True, eq=False, repr=False)
class Gathering(Event):
    """`all_gather` of a tensor that needs grad.

    What it fills has `node` for its history only where `supposed` holds, which no real run does.
    That shows where gradients would have gone.
    """

    node: GraphNode
    supposed: Guard


@dataclass(slots=True, eq=False, repr=False)
class Branch(Event):
    """An `if` of the project that can go either way. Its arms last from `time` to `end`."""

    test: nodes.Node
    holds: Guard
    after: Guard = 0  # the runs that go on behind it
    end: int = 0
