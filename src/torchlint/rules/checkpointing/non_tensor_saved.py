"""`ctx.save_for_backward` gets something that is not a tensor.

Only tensors and `None` can be saved. The error appears only when an input requires grad, so
inference never shows it.

## Error

```text
save_for_backward can only save variables
```

## Example

```python
class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, factor):
        ctx.save_for_backward(factor)
        return x * factor

    @staticmethod
    def backward(ctx, grad):
        (factor,) = ctx.saved_tensors
        return grad * factor, None


Scale.apply(torch.ones(2, requires_grad=True), 0.5).sum().backward()
```

## Use instead

```python
class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, factor):
        ctx.factor = factor
        return x * factor

    @staticmethod
    def backward(ctx, grad):
        factor = ctx.factor
        return grad * factor, None


Scale.apply(torch.ones(2, requires_grad=True), 0.5).sum().backward()
```

## Fix safety

The value moves to an attribute of `ctx`. That is offered when `forward` saves once and `backward`
reads `ctx.saved_tensors` once, unpacking it into names. It is safe unless other code may unpack
them too: a subclass, a helper that gets `ctx`, or a Function that borrows a method, in any file.

## Known misses

- Arguments that neither an annotation, a default nor a caller in the project shows to be plain.
"""

from collections.abc import Iterator
from functools import partial

from torchlint.analysis.model.events import FunctionApply
from torchlint.analysis.model.places import Place
from torchlint.analysis.query import queries
from torchlint.core.diagnostics import Fix
from torchlint.fixes.editor import make_fix
from torchlint.ir import nodes
from torchlint.knowledge.errors import NOT_A_VARIABLE
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL212", "non-tensor-saved-for-backward", __doc__, fix="safe", errors=(NOT_A_VARIABLE,))
def check(context: Context) -> Iterator[Finding]:
    for application in context.events(FunctionApply):
        for saved, call in application.saved:
            node = saved.place.node
            plain = [
                position
                for position, value in enumerate(call.positional)
                if all(map(queries.is_plain, queries.alternatives(value)))
            ]
            if plain and saved.place.in_project and type(node) is nodes.Call:
                is_spelled = len(node.arguments) == len(call.positional) and not any(
                    given.keyword for given in node.arguments
                )
                yield Finding(
                    node,
                    f"{context.quote(node.arguments[plain[0]]) if is_spelled else 'an argument'} "
                    "is not a tensor, so save_for_backward will raise TypeError in training; "
                    "keep it as an attribute of ctx",
                    fix=partial(_move_to_context, context, application, saved.place, plain)
                    if is_spelled
                    else None,
                )


def _move_to_context(
    context: Context, application: FunctionApply, place: Place, plain: list[int]
) -> Fix | None:
    call, everything = place.node, list(nodes.walk(application.cls.node))
    uses = [
        node
        for node in everything
        if type(node) is nodes.Attribute
        and node.name in ("saved_tensors", "saved_variables", "save_for_backward")
    ]
    reads = [node for node in everything if type(node) is nodes.Assign and node.value in uses]
    statement = next(
        (node for node in everything if type(node) is nodes.Discard and node.value is call), None
    )
    if len(uses) != 2 or len(reads) != 1 or statement is None or type(call) is not nodes.Call:
        return None
    pattern, source = reads[0].targets[0], reads[0].value
    if (
        type(pattern) is not nodes.Display
        or type(source) is not nodes.Attribute
        or type(call.function) is not nodes.Attribute
    ):
        return None
    names = [item.name for item in pattern.items if type(item) is nodes.Name]
    taken = {node.name for node in everything if type(node) is nodes.Attribute}
    if (
        len(names) != len(call.arguments)
        or len(set(names)) != len(pattern.items)
        or "#" in context.text(call) + context.text(reads[0])
    ):
        return None
    attribute = {
        position: f"saved_{names[position]}"
        if names[position] in taken | _RESERVED
        else names[position]
        for position in plain
    }
    writer, reader = context.text(call.function.value), context.text(source.value)
    kept = [position for position in range(len(names)) if position not in plain]
    saving = [
        f"{writer}.{name} = {context.text(call.arguments[position])}"
        for position, name in attribute.items()
    ]
    reading = [f"{names[position]} = {reader}.{name}" for position, name in attribute.items()]
    if kept:
        tensors = ", ".join(context.text(call.arguments[position]) for position in kept)
        saving.insert(0, f"{context.text(call.function)}({tensors})")
        unpacked = ", ".join(names[position] for position in kept)
        reading.insert(
            0, f"{unpacked if len(kept) > 1 else f'({unpacked},)'} = {context.text(source)}"
        )
    edits = (
        context.edit.replace_lines(statement, saving),
        context.edit.replace_lines(reads[0], reading),
    )
    safe = _is_only_applied(context, application.cls.node) and not _hands_on(
        everything, {writer, reader}
    )
    return make_fix("keep it as an attribute of ctx", *edits, safe=safe)


def _is_only_applied(context: Context, cls: nodes.Class) -> bool:
    """Whether nothing extends the class, or borrows its methods."""
    file = context.at(cls)
    everything = list(nodes.walk(file.module.ir))
    applied = {
        node.value for node in everything if type(node) is nodes.Attribute and node.name == "apply"
    }
    named = {node for node in everything if type(node) is nodes.Name and node.name == cls.name}
    around = file.surroundings
    if not named <= applied or around.subclasses(cls.name):
        return False
    return set(around.users(cls.name)).isdisjoint(
        around.files_with_attribute("saved_tensors", "read")
        + around.files_with_attribute("save_for_backward", "call")
    )


def _hands_on(everything: list[nodes.Node], variables: set[str]) -> bool:
    """Whether these variables are used for more than their attributes."""
    owners = {node.value for node in everything if type(node) is nodes.Attribute}
    return any(
        type(node) is nodes.Name and node.name in variables and node not in owners
        for node in everything
    )


# A context's own attributes.
_RESERVED = frozenset({
    "apply", "apply_boxed", "apply_jvp", "dirty_tensors", "mark_dirty", "mark_non_differentiable",
    "mark_shared_storage", "materialize_grads", "maybe_clear_saved_tensors", "metadata", "name",
    "needs_input_grad", "next_functions", "non_differentiable", "register_hook", "register_prehook",
    "requires_grad", "save_for_backward", "save_for_forward", "saved_for_forward", "saved_tensors",
    "saved_variables", "set_materialize_grads", "to_save",
})  # fmt: skip
