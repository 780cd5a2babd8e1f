"""The name that can take the place of `next(module.parameters())` in a method."""

from dataclasses import dataclass

from torchlint.analysis.model.events import Invocation, Journal
from torchlint.analysis.model.values import Function, Instance, Value
from torchlint.analysis.query import queries
from torchlint.analysis.query.parameter_names import Step, first_parameter, is_fixed_call
from torchlint.analysis.query.parameter_reads import EmptyRead
from torchlint.ir import nodes


@dataclass(frozen=True, slots=True)
class NamedParameter:
    module: nodes.Node  # as the method writes it
    path: str
    # From `self`, if every instance that the constructor makes has this parameter first.
    steps: tuple[Step, ...] | None


def named_parameter(journal: Journal, reads: list[EmptyRead]) -> NamedParameter | None:
    """For all the runs of one expression."""
    place = reads[0].place
    module, function = _module_expression(place.node), place.function
    if module is None or not function or not function.owner or not function.node.parameters:
        return None  # a helper may be given any module
    root = module
    while isinstance(root, nodes.Attribute | nodes.Subscript):
        root = root.value
    if type(root) is not nodes.Name or root.name != function.node.parameters[0].name:
        return None
    candidates = [first_parameter(read.module) for read in reads]
    first = candidates[0]
    if not first or any(other is None or other.path != first.path for other in candidates):
        return None
    # Only what the method's own class sets up is there for every subclass.
    if root is module and not _is_own_class(function, first.definer):
        return None
    if any(
        call.place.in_constructor
        and call.place.function
        and call.place.function.node is function.node
        for call in journal.all(Invocation)
    ):
        return None  # the constructor runs it too, perhaps before that parameter exists
    ways = [_way_to(read.module, module, read.place.function) for read in reads]
    way = ways[0] if None not in ways and all(c and c.is_first for c in candidates) else None
    return NamedParameter(module, first.path, None if way is None else (*way, *first.steps))


def _is_own_class(function: Function, cls: Value | None) -> bool:
    lineage = (function.owner and function.owner.lineage) or ()
    return any(getattr(base, "node", base) is getattr(cls, "node", None) for base in lineage)


def _way_to(module: Value, written: nodes.Node, method: Function | None) -> tuple[Step, ...] | None:
    """From `self` to a child that the method's own class makes, rather than being handed it."""
    if not isinstance(written, nodes.Attribute | nodes.Subscript):
        return ()
    holder = queries.holder_of(module)
    if type(module) is not Instance or type(holder) is not Instance or not method:
        return None
    maker = module.made.function
    if not maker or not _is_own_class(method, maker.owner):
        return None
    way = _way_to(holder, written.value, method)
    if way is None or not is_fixed_call(module.made.node, maker.node):
        return None
    return (*way, Step(holder, written.name if type(written) is nodes.Attribute else "", module))


def _module_expression(node: nodes.Node) -> nodes.Node | None:
    """The `m` of `next(m.parameters())` and of its other spellings without a filter."""
    while True:
        if (
            type(node) is nodes.Subscript
            and type(node.index) is nodes.Literal
            and node.index.value == 0
        ):
            node = node.value
        elif type(node) is not nodes.Call:
            return None
        elif (
            type(node.function) is nodes.Name
            and node.function.name in ("next", "iter", "list", "tuple")
            and node.arguments
        ):
            node = node.arguments[0].value
        elif (
            type(node.function) is nodes.Attribute
            and node.function.name in ("__next__", "parameters")
            and not node.arguments
        ):
            if node.function.name == "parameters":
                return node.function.value
            node = node.function.value
        else:
            return None
