"""A statement or call that writes in place, and whether anything would miss that write."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from torchlint.analysis.model.events import Event, Journal, Operation, Write, node_of, place_of
from torchlint.analysis.model.logic import TRUE
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Const, Instance, Save, Tensor, Unknown, Value
from torchlint.analysis.query import queries
from torchlint.ir import nodes
from torchlint.ir.bindings import bindings
from torchlint.knowledge import operands
from torchlint.rules.safety import aliases
from torchlint.rules.safety.liveness import Position
from torchlint.rules.writes import callers, twins
from torchlint.rules.writes.pass_throughs import PassThroughs


class WriteSite:
    """A place of the project, with every write that its code was seen to do."""

    def __init__(
        self,
        journal: Journal,
        place: Place,
        is_used_elsewhere: Callable[[str], bool],
        pass_throughs: PassThroughs,
    ) -> None:
        self._pass_throughs = pass_throughs
        self._is_used_elsewhere = is_used_elsewhere  # whether another file has a name of this one
        self._journal, self.place, self.node = journal, place, place.node
        self.writes = journal.by(Write, node_of).get(place.node, [])
        self._position = Position(place)
        self.statement = self._position.statement
        self.is_dropped = (
            type(self.statement) is nodes.Discard and self.statement.value is self.node
        )

    def target_name(self) -> str | None:
        """The variable that it writes through."""
        for node, value in self.place.inputs or []:
            if any(aliases.shares(value, write.tensor.storage) for write in self.writes):
                while type(node) is nodes.Subscript and node is getattr(self.node, "target", None):
                    node = node.value
                is_direct = any(map(queries.tensor_of, queries.alternatives(value)))
                return node.name if type(node) is nodes.Name and is_direct else None
        return None

    def holds_tensor(self, name: str) -> bool:
        return all(aliases.is_tensor(write.variables.get(name)) for write in self.writes)

    def holds_container(self, name: str) -> bool:
        values = [write.variables.get(name) for write in self.writes]
        return all(
            value and not any(map(queries.tensor_of, queries.alternatives(value)))
            for value in values
        )

    def updates_tensor_or_number(self) -> bool:
        """Whether an augmented assignment is sure not to extend a list or the like."""
        return all(
            queries.known_tensor(option) or type(option) is Const
            for write in self.writes
            for _, old in (write.place.inputs or [])[:1]
            for option in queries.alternatives(old)
        )

    def has_exact_twin(self, writes: list[Write] | None = None) -> bool:
        """Whether the out-of-place form gives the same dtype and strides."""
        if self._pass_throughs.changes.has_tensor_subclasses:
            return False
        if writes is None and self._has_callers_operand():
            return False
        operations = self._journal.by(Operation, place_of)
        return all(
            twins.is_interchangeable(write, operation)
            for write in writes or self.writes
            for operation in operations.get(write.place, ())
            if operation.name == write.operation
        )

    def _has_callers_operand(self) -> bool:
        """Whether an operand's dtype may be up to a caller in another file.

        A `forward` also runs with unknown arguments, which any other function may not.
        """
        function = self.place.function
        operands = [node for node, _ in (self.place.inputs or [])[1:]]
        return (
            function is not None
            and function.node.name != "forward"
            and bool(nodes.names_in(*operands))
            and self._is_used_elsewhere(function.node.name)
        )

    def makes_one_of(self, saves: list[Save]) -> bool:
        """Whether the write's own statement saves the tensor."""
        return any(
            place.module is self.place.module and self.statement.holds(place.node)
            for save in saves
            for place in (save.node.place.stack() if save.node.place else [])
            if place.in_project
        )

    def layer(self) -> Instance | None:
        """The layer that does the writing, if one expression of the project makes it."""
        layers = [write.by for write in self.writes if type(write.by) is Instance]
        if len(layers) != len(self.writes) or len({layer.made.node for layer in layers}) != 1:
            return None
        return layers[0] if layers[0].made.in_project else None

    def is_layer_unseen(self, layer: Instance) -> bool:
        """Whether nothing would miss any write of the layers that are made where this one is."""
        writes = [
            write
            for write in self._journal.all(Write)
            if type(write.by) is Instance and write.by.made.node is layer.made.node
        ]
        if not self.has_exact_twin(writes):
            return False
        if all(write.tensor.storage.place is write.place for write in writes):
            # They all happen inside a Sequential.
            return not self._pass_throughs.changes.may_be_taken_apart(layer)
        return writes == self.writes and self._is_only_use(layer) and self.is_unseen(None)

    def _is_only_use(self, layer: Instance) -> bool:
        function = getattr(self.node, "function", None)
        if type(function) is not nodes.Attribute or not layer.made.in_constructor:
            return False
        owner = layer.made.function.owner if layer.made.function else None
        if owner and all(map(self._is_used_elsewhere, (owner.node.name, function.name))):
            return False
        everything = nodes.walk(self.place.module.ir)
        return sum(type(n) is nodes.Attribute and n.name == function.name for n in everything) == 2

    def is_unseen(self, rebound: str | None) -> bool:
        """Whether no name but the one that a fix rebinds would miss the write."""
        return all(
            self.is_unseen_in(tensor, write, rebound)
            for write in self.writes
            for own in (write.tensor, *self._other_choices(write))
            for tensor in self._pass_throughs.linked(own, write.place)
        )

    def is_unseen_in(self, tensor: Tensor, write: Write, rebound: str | None = None) -> bool:
        """Whether nothing would miss the write, had it been to this tensor."""
        if self._pass_throughs.is_irreplaceable(tensor):
            return False
        return self._is_unseen(replace(write, tensor=tensor), rebound)

    @cached_property
    def _operands(self) -> set[nodes.Node]:
        places = [place for write in self.writes for place in write.place.stack()]
        operations = self._journal.by(Operation, _function_of)
        functions = {place.function.node if place.function else None for place in places}
        places += [event.place for function in functions for event in operations.get(function, ())]
        return {node for place in places for node, _ in place.inputs or []}

    def _other_choices(self, write: Write) -> list[Tensor]:
        """What the written variable is given in the branches that this run did not take."""
        made, place = write.tensor.storage.place, write.place
        if not made or not self._pass_throughs.is_one_way_of_several(made, place):
            return []
        held = {
            n for n, value in write.variables.items() if aliases.shares(value, write.tensor.storage)
        }
        given = [
            write.variables.get(name)
            for binding in bindings(place.code)
            if binding.name in held
            for name in _bare_names(binding.value)
        ]
        return [tensor for value in given if value for tensor in queries.tensors(value)]

    def _is_unseen(self, write: Write, rebound: str | None) -> bool:
        tensor, storage = write.tensor, write.tensor.storage
        if storage.is_exposed or storage.role or storage.made_by in operands.SHARING_FACTORIES:
            return False
        if write.grad != TRUE and tensor.history.node:
            return False  # under no_grad, a new tensor would not have the old one's history
        levels = [write.variables, *write.callers_variables]
        for place, variables in zip(reversed(write.place.stack()), levels, strict=False):
            if type(place.node) is nodes.Function:  # the caller is out of sight
                return self._is_argument(write)
            if not place.in_project:
                return False
            position, is_local = Position(place), storage.time > place.frame.scope.time
            if not position.runs_in_order or (is_local and not storage.place):
                return False
            start = storage.place.beside(place).node.end if storage.place and is_local else 0
            for name, value in variables.items():
                if any(aliases.overlap(other, tensor) for other in queries.tensors(value)):
                    is_rebound = name == rebound and place is write.place
                    if not is_rebound and position.is_read_later(name):
                        return False
                    if not position.goes_only_into(self._operands, name, start):
                        return False
            if is_local:
                return True
            if not self._may_change_argument(place, position, rebound, variables, tensor):
                return False
        return False

    def _may_change_argument(
        self,
        place: Place,
        position: Position,
        rebound: str | None,
        variables: dict[object, Value],
        tensor: Tensor,
    ) -> bool:
        """Whether the function got the tensor as an argument, and works on with the result."""
        parameters = place.function.node.parameters if place.function else []
        if not any(aliases.shares(variables.get(p.name), tensor.storage) for p in parameters):
            return False
        if rebound and place.node is self.node and not position.is_read_later(rebound):
            return False
        seen = [caller for write in self.writes for caller in write.place.stack()]
        return callers.are_all_seen(self._journal, place, seen, self._is_used_elsewhere)

    def _is_argument(self, write: Write) -> bool:
        variables = [write.variables, *write.callers_variables][-2]
        return any(
            type(value) is Unknown and value.is_input and value.tensor is write.tensor
            for value in variables.values()
        )


def _bare_names(node: nodes.Node | None) -> list[str]:
    """The variables whose very value an expression may give."""
    match node:
        case nodes.Name():
            return [node.name]
        case nodes.Conditional():
            return _bare_names(node.then) + _bare_names(node.otherwise)
        case nodes.Subscript():
            return _bare_names(node.value)
    return []


def _function_of(event: Event) -> nodes.Function | None:
    return event.place.function.node if event.place.function else None
