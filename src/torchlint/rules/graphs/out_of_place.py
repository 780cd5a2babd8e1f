"""Fixes for a write in place, and whether anything would miss that write."""

from torchlint.analysis.model.events import Operation, Write
from torchlint.analysis.model.logic import TRUE
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Const, Instance, Save, Storage, Tensor, Value
from torchlint.analysis.query import queries
from torchlint.analysis.query.queries import known_tensor
from torchlint.analysis.semantics.tensors import DESCRIPTIONS
from torchlint.core.diagnostics import Edit, Fix
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.knowledge import names, operators
from torchlint.rules.context import Context, quoted

_SIMPLE = (nodes.Assign, nodes.AugAssign, nodes.Discard, nodes.Return)


class WriteSite:
    """A statement or call of the checked file, with every write that it was seen to do."""

    def __init__(self, context: Context, place: Place) -> None:
        self.context, self.place, self.node = context, place, place.node
        self.writes = [write for write in context.events(Write) if write.place.node is place.node]
        function = place.function
        self.body = function.node.body if function else context.module.ir.body
        around = [
            node
            for node in nodes.walk(*self.body)
            if node.start <= self.node.start and self.node.end <= node.end
        ]
        self.statement = next((node for node in around if isinstance(node, _SIMPLE)), self.node)
        self.loop = next(
            (
                node
                for node in around
                if isinstance(node, nodes.For | nodes.While | nodes.Comprehension)
            ),
            None,
        )
        self.in_expression_scope = any(isinstance(node, nodes.Comprehension) for node in around)

    def out_of_place(self) -> Fix | None:
        """The same computation into a new tensor."""
        edit, node, statement = self.context.edit, self.node, self.statement
        if not self.writes:
            return None
        if type(node) is nodes.AugAssign:
            return self._expanded(node)
        if type(node) is not nodes.Call:
            return None
        codemod, target = self._copying_call(node), self._target_name()
        if codemod is None:
            return self._layer_that_copies()
        if type(statement) is nodes.Discard and statement.value is node:
            changed = (
                edit.statement(statement, codemods.assign_to(target, codemod)) if target else None
            )
            return self._fix(statement, changed, self._is_unseen(target))
        return self._fix(node, edit.expression(node, codemod), self._is_unseen(None))

    def _expanded(self, node: nodes.AugAssign) -> Fix | None:
        target = node.target
        olds = [write.place.inputs[0][1] for write in self.writes if write.place.inputs]
        if type(target) is nodes.Subscript:
            # `y[i] = y[i] + 1` is still in place, unless `y` is a list.
            owners = [
                write.variables.get(getattr(target.value, "name", "")) for write in self.writes
            ]
            if not all(
                owner and not any(map(queries.tensor_of, queries.alternatives(owner)))
                for owner in owners
            ):
                return None
        is_plain = all(
            known_tensor(option) or type(option) is Const
            for old in olds
            for option in queries.alternatives(old)
        )
        operands = [value for write in self.writes for _, value in (write.place.inputs or [])[:2]]
        is_mixed = (
            len({tensor.storage.is_cast for value in operands for tensor in queries.tensors(value)})
            > 1
        )
        safe = (
            type(target) is nodes.Name
            and is_plain
            and not is_mixed
            and self._is_unseen(target.name)
        )
        return self._fix(node, self.context.edit.statement(node, codemods.expand_assignment), safe)

    def _fix(self, span: nodes.Node, edit: Edit | None, safe: bool) -> Fix | None:
        if edit is None:
            return None
        return make_fix(f"write {quoted(self.context.edit.preview(span, edit))}", edit, safe=safe)

    def _copying_call(self, node: nodes.Call) -> "codemods.Codemod | None":
        name = self.writes[0].operation
        if self.writes[0].by:
            return None
        if node.keyword("inplace"):
            return codemods.set_keyword("inplace", "False")
        if (
            not name.endswith("_")
            or getattr(node.function, "name", "") != name
            or name in names.NO_COPYING_TWIN
        ):
            return None
        twin = operators.operator(f"Tensor.{name[:-1]}") or operators.operator(
            f"torch.nn.functional.{name[:-1]}"
        )
        return codemods.drop_underscore if twin and twin.forms[0].returns != "constant" else None

    def _layer_that_copies(self) -> Fix | None:
        """Turn a layer's `inplace` off, if this call is all that it is used for."""
        layers = {write.by for write in self.writes}
        made = {
            layer.made.node: layer
            for layer in layers
            if type(layer) is Instance and layer.made.is_checked
        }
        if len(made) != 1 or any(
            type(layer) is not Instance or layer.made.node not in made for layer in layers
        ):
            return None
        ((constructor, layer),) = made.items()
        facts = operators.layer(layer.layer)
        if (
            type(constructor) is not nodes.Call
            or layer.cls
            or not facts
            or "inplace" not in facts.constructor
        ):
            return None
        position = facts.constructor.index("inplace")
        if constructor.keyword("inplace"):
            codemod = codemods.set_keyword("inplace", "False")
        elif position < len(constructor.arguments) and not any(
            given.keyword for given in constructor.arguments[: position + 1]
        ):
            codemod = codemods.set_argument(position, "False")
        else:
            return None
        if type(self.statement) is nodes.Discard:
            return None
        others = [
            write
            for write in self.context.events(Write)
            if type(write.by) is Instance
            and write.by.made.node is constructor
            and write not in self.writes
        ]
        is_inner = all(write.tensor.storage.place is write.place for write in self.writes + others)
        safe = is_inner or (not others and self._is_only_use(layer) and self._is_unseen(None))
        title = f"pass `inplace=False` to the layer ({self.context.line(layer.made)})"
        return make_fix(title, self.context.edit.expression(constructor, codemod), safe=safe)

    def _is_only_use(self, layer: Instance) -> bool:
        function = getattr(self.node, "function", None)
        if type(function) is not nodes.Attribute or not layer.made.frame.constructor:
            return False
        mentions = [
            node
            for node in nodes.walk(self.context.module.ir)
            if type(node) is nodes.Attribute and node.name == function.name
        ]
        return len(mentions) == 2

    def _target_name(self) -> str | None:
        """The variable that the statement writes through."""
        inputs = self.place.inputs or []
        for node, value in inputs:
            if any(_shares(value, write.tensor.storage) for write in self.writes):
                while type(node) is nodes.Subscript and node is getattr(self.node, "target", None):
                    node = node.value
                return (
                    node.name
                    if type(node) is nodes.Name
                    and any(map(queries.tensor_of, queries.alternatives(value)))
                    else None
                )
        return None

    def copy_first(self, saves: list[Save]) -> Fix | None:
        """`y = y.clone()` before the statement."""
        name = self._target_name() if self.writes else None
        inside = any(
            self.statement.start <= place.node.start < self.statement.end
            for save in saves
            for place in (save.node.place.stack() if save.node.place else [])
            if place.is_checked
        )
        variables = [write.variables.get(name) for write in self.writes]
        if (
            not name
            or inside
            or not all(
                value and all(map(known_tensor, queries.alternatives(value))) for value in variables
            )
        ):
            return None
        code = f"{name} = {name}.clone()"
        edit = (
            self.context.edit.line_before(self.statement, code)
            if isinstance(self.statement, _SIMPLE)
            else None
        )
        return make_fix(f"write `{code}` first", edit, safe=self._is_unseen(name))

    def _is_unseen(self, rebound: str | None) -> bool:
        """Whether no name but the one that the fix rebinds would miss the write."""
        frame = self.place.frame
        if self.in_expression_scope or (frame.function and frame.function.node.is_generator):
            return False
        for write in self.writes:
            tensor, storage = write.tensor, write.tensor.storage
            is_local = (
                storage.time > write.place.frame.scope.time
                and not storage.is_exposed
                and not storage.role
            )
            # Under no_grad, a new tensor would not have the old one's history.
            if not is_local or (write.grad != TRUE and tensor.history.node):
                return False
            for name, value in write.variables.items():
                is_shared = any(_overlap(other, tensor) for other in queries.tensors(value))
                if is_shared and name != rebound and self._is_read_later(name):
                    return False
                if is_shared and not self._is_only_computed_with(name, write):
                    return False
        return True

    def _is_only_computed_with(self, name: object, write: Write) -> bool:
        """Whether, up to the write, a name goes only into operators, whose aliases are known.

        It reads the text, so it covers branches that did not run and holders that are not followed.
        """
        made = write.tensor.storage.place
        if made is None:
            return False
        start, end = made.beside(write.place).node.end, self.statement.start
        if self.loop and not self.loop.start <= start <= self.statement.end:
            end = self.loop.end
        elif self.loop and start > self.statement.end:
            return False
        everything = list(nodes.walk(*self.body))
        harmless = {
            node for event in self.context.events(Operation) for node, _ in event.place.inputs or []
        }
        for node in everything:
            if type(node) is nodes.Attribute and node.name in DESCRIPTIONS:
                harmless.add(node.value)
            elif isinstance(node, nodes.Compare | nodes.Unary):
                harmless.update(nodes.children(node))
            elif type(node) is nodes.Assign:
                harmless.update(node.targets)
        return all(
            node in harmless or self.node.start <= node.start < self.node.end
            for node in everything
            if type(node) is nodes.Name and node.name == name and start <= node.start < end
        )

    def _is_read_later(self, name: object) -> bool:
        statement = self.statement
        rebinds = type(statement) is nodes.Assign and statement.value is self.node
        targets = statement.targets if type(statement) is nodes.Assign else []
        if rebinds and any(
            type(target) is nodes.Name and target.name == name for target in targets
        ):
            return any(
                _mentions(node, name)
                for node in nodes.walk(*self.body)
                if type(node) is nodes.Function
            )
        start = min(statement.start, self.loop.start if self.loop else statement.start)
        for node in nodes.walk(*self.body):
            if type(node) is nodes.Function and _mentions(node, name):
                return True
            is_inside = self.node.start <= node.start < self.node.end
            if (
                type(node) is nodes.Name
                and node.name == name
                and node.start >= start
                and (self.loop or not is_inside)
            ):
                return True
        return False


def _mentions(function: nodes.Function, name: object) -> bool:
    return name not in function.bound and any(
        type(node) is nodes.Name and node.name == name for node in nodes.walk(function)
    )


def _overlap(a: Tensor, b: Tensor) -> bool:
    """Whether a write to one may show in the other. The parts of one `chunk` are apart."""
    if a.storage is not b.storage:
        return False
    first, second = a.restriction, b.restriction
    return not (
        first
        and second
        and first is not second
        and first.cause == "siblings"
        and first.place is second.place
    )


def _shares(value: Value | None, storage: Storage) -> bool:
    return value is not None and any(tensor.storage is storage for tensor in queries.tensors(value))


def _is_tensor_on(value: Value | None, storage: Storage) -> bool:
    return (
        value is not None
        and _shares(value, storage)
        and all(map(known_tensor, queries.alternatives(value)))
    )


def save_a_copy(context: Context, saves: list[tuple[Save, Write]]) -> Fix | None:
    """Give each saving operation a tensor of its own. Every name still sees the write."""
    spans: dict[nodes.Node, Place] = {}
    for save, write in saves:
        found = _spans_to_clone(save, write)
        if not found:
            return None
        spans.update(found)
    # An expression that holds another is left for the next round.
    inner = [
        span
        for span in spans
        if not any(
            other is not span and span.start <= other.start and other.end <= span.end
            for other in spans
        )
    ]
    edits = [context.edit.expression(span, codemods.call_method("clone")) for span in inner]
    first = min(inner, key=lambda span: span.start)
    line = context.module.source.describe_line(first.start)
    return make_fix(f"add `.clone()` to {context.quote(first)} ({line})", *edits, safe=True)


def _spans_to_clone(save: Save, write: Write) -> dict[nodes.Node, Place]:
    saver, storage = save.node.place, save.storage
    if saver is None or save.role.startswith("running_"):
        return {}  # normalisation updates its statistics without saying so
    stack = saver.stack()
    stack = stack[stack.index(saver.beside(write.place)) :]
    for place in stack:
        if not place.is_checked:
            break
        written_inside = [other for other in storage.writes if place in other.place.stack()]
        if storage.time > place.time:
            is_alone = place is saver or not storage.is_exposed
            if is_alone and write not in written_inside and _is_tensor_on(place.result, storage):
                return {place.node: place}
        elif place is stack[0] or save.role != "other":
            given = [node for node, value in place.inputs or [] if _is_tensor_on(value, storage)]
            if (
                written_inside
                and place is saver
                and save.role not in ("input", "result")
                and not written_inside[0].by
            ):
                return dict.fromkeys(given[1:], place)  # the first is what is written to
            if (
                given
                and not written_inside
                and (place is saver or not storage.is_exposed)
                and not _shares(place.result, storage)
            ):
                return dict.fromkeys(given, place)
    return {}
