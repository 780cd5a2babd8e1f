"""Abstract values. All are compared by identity."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias

from torchlint.analysis.model.frames import Scope
from torchlint.analysis.model.logic import FALSE, TRUE, Guard
from torchlint.analysis.model.placement import Placement
from torchlint.analysis.model.places import Call, Place
from torchlint.ir import nodes

if TYPE_CHECKING:
    from torchlint.analysis.model.events import ParameterRead, Store, Write


class Value:
    __slots__ = ()


Options: TypeAlias = list[tuple[Guard, Value]]


@dataclass(slots=True, eq=False, repr=False)
class Choice(Value):
    """One of several values, none a Choice itself, under guards that exclude each other."""

    options: Options


def options_of(value: Value) -> Options:
    return value.options if type(value) is Choice else [(TRUE, value)]


@dataclass(slots=True, eq=False, repr=False)
class Const(Value):
    value: bool | int | float | str | None


def is_constant(value: Value | None, expected: object) -> bool:
    return type(value) is Const and value.value == expected


NONE, YES, NO = Const(None), Const(True), Const(False)
ABSENT = Const(None)  # a deleted attribute or key


@dataclass(slots=True, eq=False, repr=False)
class Condition(Value):
    """A bool."""

    guard: Guard


@dataclass(slots=True, eq=False, repr=False)
class Unknown(Value):
    """Some value. It is the same value each time that it is met, so tests on it agree."""

    kind: str = ""  # if known: "number", "text", "shape", "device", "dtype" or "slice"
    # What it is unless a caller says otherwise, and whether findings must take that for granted.
    default: Const | None = None
    default_is_given: bool = False
    doubtful: bool = False  # it stands for many values, as a loop counter does
    is_lost: bool = False  # it was in sight, but the budget was spent
    is_index: bool = False  # the counter of a loop's later iterations
    is_input: bool = False  # an argument that a caller out of sight passes to a function
    parent: Value | None = None  # what it is an attribute or an item of
    name: str = ""
    origin: str = ""  # the library callable that returned it
    call: Call | None = None  # and the call of that
    operands: tuple[Value, ...] = ()  # of the arithmetic that gave it
    # For a command-line option: its default and its `choices`, as far as they are texts.
    presets: tuple[str, ...] | None = None
    shipped: Const | None = None  # and its default, if a user need not give another
    members: dict[object, Value] = field(default_factory=dict)
    tensor: Tensor | None = None  # what it is if it is a tensor
    network: Network | None = None  # what it is if it is a module
    uncased: Unknown | None = None  # the text whose `lower` or `upper` gave it


@dataclass(slots=True, eq=False, repr=False)
class External(Value):
    """Something imported from outside the project, by its canonical dotted name."""

    name: str


@dataclass(slots=True, eq=False, repr=False)
class Sequence(Value):
    kind: str  # "list", "tuple", "set" or "iterator"
    items: Options  # each is present under its guard
    # If not exact, the items are samples that start with the first and end with the last.
    exact: bool = True
    time: int = 0
    fields: tuple[str, ...] = ()  # of a named tuple
    reading: ParameterRead | None = None  # the `parameters()` in a forward that it comes from
    # Items that were read or written at an index that the samples do not cover.
    slots: dict[object, Value] | None = None


@dataclass(slots=True, eq=False, repr=False)
class Mapping(Value):
    slots: dict[object, Value]  # by Python constant, or by the Value itself
    born: Guard
    time: int
    exact: bool = True
    factory: Value | None = None  # of a defaultdict
    holds_keywords: bool = False  # it is a function's `**options`
    is_registry: bool = False  # it was empty on import, so decorators may fill it
    is_configuration: bool = False  # it comes from a configuration file


@dataclass(slots=True, eq=False, repr=False)
class Slice(Value):
    bounds: list[Value]


@dataclass(slots=True, eq=False, repr=False)
class Namespace(Value):
    """A module of the project."""

    scope: Scope


@dataclass(slots=True, eq=False, repr=False)
class Function(Value):
    node: nodes.Function
    scope: Scope
    owner: Class | None = None
    defaults: dict[str, Value] = field(default_factory=dict)
    decorators: frozenset[str] | None = None  # resolved when first needed
    wrapper: Function | None = None  # what the project's own decorators make of it


@dataclass(slots=True, eq=False, repr=False)
class Bound(Value):
    function: Function
    receiver: Value


@dataclass(slots=True, eq=False, repr=False)
class Builtin(Value):
    """A method that Python or torch provides. `base` is the library class that it is found in."""

    receiver: Value
    name: str
    base: str = ""


@dataclass(slots=True, eq=False, repr=False)
class Partial(Value):
    function: Value
    call: Call


@dataclass(slots=True, eq=False, repr=False)
class Super(Value):
    after: Class
    receiver: Value


@dataclass(slots=True, eq=False, repr=False)
class Class(Value):
    node: nodes.Class
    scope: Scope  # of its body
    mro: list[Value] | None = None  # the method resolution order, worked out when first needed
    is_module: bool | None = None

    @property
    def project_mro(self) -> list[Class]:
        """The class, and those of its bases whose code is in sight."""
        return [base for base in self.mro or () if type(base) is Class]

    @property
    def has_hidden_base(self) -> bool:
        """Whether one of its bases is neither in sight nor torch's or Python's."""
        return any(
            not base.name.startswith(("torch.", "builtins.", "abc.", "typing."))
            if type(base) is External
            else type(base) is not Class
            for base in self.mro or ()
        )

    @property
    def methods(self) -> list[nodes.Function]:
        """The methods that are written in the class and in those bases."""
        members = (member for base in self.project_mro for member in base.node.body)
        return [member for member in members if type(member) is nodes.Function]


@dataclass(slots=True, eq=False, repr=False)
class Network:
    """What is known of any module, also of one whose code is out of sight."""

    parent: Value | None = None  # the module that it is a child of
    # One parameter that stands for all that a call which is not followed would use.
    weights: Tensor | None = None
    assumption: Guard = TRUE  # an atom for "it is a module", until something shows that it is
    is_confirmed: bool = False  # for an Unknown: something shows that it is a module
    is_called: bool = False
    exposed: Guard = FALSE  # the runs in which other code than its own may have changed it
    has_own_weights: bool = False  # for one of torch's layers: they are among its attributes by now
    is_reparametrized: bool = False  # by `weight_norm` or the like, which renames its parameters
    moves: tuple[Call, ...] = ()  # its own calls of `to`, `half` and the like
    # Before its constructor has run: where its parameters' `requires_grad` was set, and to what.
    freezes: tuple[tuple[Guard, Guard], ...] = ()
    mode: tuple[int, Guard] | None = None  # when train() or eval() was last called, and the result
    backward_hook: Place | None = None
    pre_hooks: tuple[Value, ...] = ()
    forward_hooks: tuple[Value, ...] = ()


@dataclass(slots=True, eq=False, repr=False)
class Instance(Value):
    cls: Class | None
    born: Guard
    made: Place
    network: Network | None = None  # None unless it is an nn.Module
    attributes: dict[object, Value] = field(default_factory=dict)
    stores: dict[str, Store] = field(default_factory=dict)  # the latest for each attribute
    pending: Call | None = None  # its constructor runs when something first looks inside
    built_by: Call | None = None  # that call, once it has run
    layer: str = ""  # the torch class that it is or extends
    arguments: dict[str, Value] = field(default_factory=dict)  # of that class's constructor
    children: Sequence | Mapping | None = None  # of a Sequential, a ModuleList and the like

    @property
    def methods(self) -> list[nodes.Function]:
        return self.cls.methods if self.cls else []


@dataclass(slots=True, eq=False, repr=False)
class Optimizer(Value):
    made: Place
    parameters: list[tuple[Guard, Tensor]]


@dataclass(slots=True, eq=False, repr=False)
class ContextManagerCall(Value):
    """A call of a `contextmanager` function, which runs when a `with` enters it."""

    function: Function
    call: Call
    receiver: Value | None


@dataclass(slots=True, eq=False, repr=False)
class GradMode(Value):
    """A context manager that sets the grad mode."""

    enabled: Guard
    is_inference: bool = False


# Autograd


@dataclass(slots=True, eq=False, repr=False)
class Storage:
    """A version counter, which a tensor shares with its views and its `detach()`."""

    time: int
    made_by: str = ""
    place: Place | None = None
    is_tensor: bool = True  # False while an Unknown has not been used as only a tensor can be
    is_exposed: bool = False  # something that the analysis does not follow may share it
    owner: Value | None = None  # the module whose parameter or buffer it is
    role: str = ""  # "parameter" or "buffer"
    # The entry's arguments that it is, is an item of, or is computed from by arithmetic alone.
    # Emptied when it is used as no number can be.
    number_like: frozenset[Storage] = frozenset()
    group: Value | None = None  # it stands for each parameter of this module
    inference: Place | None = None  # the `inference_mode` that it was made in
    notes: dict[str, Store] | None = None  # the Python attributes of a parameter or a buffer
    saves: list[Save] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)


@dataclass(slots=True, eq=False, repr=False)
class Save:
    node: GraphNode
    storage: Storage
    guard: Guard
    time: int
    role: str  # the operand's name, or "result"
    needs_gpu: bool = False  # the CPU's kernel may not save it


Swap: TypeAlias = tuple[int, int]
Edges: TypeAlias = list[tuple[Guard, "GraphNode"]]


@dataclass(slots=True, eq=False, repr=False)
class GraphNode:
    """A `grad_fn`, or the accumulator of a leaf."""

    operation: str
    place: Place | None  # None for a leaf
    time: int
    guard: Guard
    parents: Edges
    single_use: bool = False  # backward frees something that a second backward would need
    is_guessed: bool = False  # code out of sight, which may not pass gradients on
    is_part: bool = False  # an item or an attribute of what such code returned
    saves: list[Save] = field(default_factory=list)


@dataclass(slots=True, eq=False, repr=False)
class History:
    """A tensor's place in the graph, which its views share."""

    node: GraphNode | None = None
    needs_grad: Guard = FALSE
    is_uncertain: bool = False  # it may need grad in other runs too

    @property
    def is_leaf(self) -> bool:
        return self.node is not None and self.node.place is None


@dataclass(slots=True, eq=False, repr=False)
class Restriction:
    """Why autograd forbids writing to a view."""

    cause: str  # "siblings", "no_grad", "function" or "hook"
    operation: str
    place: Place
    guard: Guard = TRUE
    base_needs_grad: Guard = FALSE


@dataclass(slots=True, eq=False, repr=False)
class Tensor(Value):
    storage: Storage
    history: History
    is_view: bool = False
    is_contiguous: bool = True
    restriction: Restriction | None = None
    # A strided tensor that is still rows of a matrix, which a matrix product need not copy.
    is_matrix: bool = False
    is_dense_per_sample: bool = False  # strided, but each item of its first dimension is contiguous
    features: Value | None = None  # the size that a Linear gave its last dimension
    placement: Placement | None = None  # None until `placements.of` is first asked
    is_row_major: bool = False  # it is sure to be contiguous, where `is_contiguous` assumes so
    swapped: Swap | None = None  # the two dimensions whose exchange makes it contiguous


def any_doubtful(values: Iterable[object]) -> bool:
    return any(type(value) is Unknown and value.doubtful for value in values)


def code_of(callee: Value) -> object:
    """What makes two callees the same code."""
    match callee:
        case Bound():
            return callee.function.node
        case Function():
            return callee.node
        case Builtin(receiver=Unknown() as receiver):
            return receiver.members.get(callee.name)
        case Instance() | Unknown():
            return callee
    return None
