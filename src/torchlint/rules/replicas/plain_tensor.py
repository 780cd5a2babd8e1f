"""`forward` computes with a tensor attribute that is neither a parameter nor a buffer.

DataParallel copies only parameters and buffers to each GPU, so a plain tensor stays where it was
made. The rule applies only in a project that uses DataParallel.

## Error

```text
Expected all tensors to be on the same device
```

## Example

```python
class Centered(nn.Module):
    def __init__(self):
        super().__init__()
        self.mean = torch.full((4,), 0.5)

    def forward(self, x):
        return x - self.mean


nn.DataParallel(Centered())(torch.randn(2, 4))
```

## Use instead

```python
class Centered(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.full((4,), 0.5), persistent=False)

    def forward(self, x):
        return x - self.mean


nn.DataParallel(Centered())(torch.randn(2, 4))
```

## Fix safety

Unsafe: a buffer with `persistent=False` leaves `state_dict()` as it was, but follows `.half()`.

## Known misses

- Tensors that may have no dimensions, since those mix with any device.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Load, Operation, Store
from torchlint.analysis.model.values import Instance, Sequence, Tensor
from torchlint.core.diagnostics import Fix
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.knowledge import names
from torchlint.knowledge.errors import OTHER_DEVICE
from torchlint.rules.context import Context, Finding
from torchlint.rules.replicas.readings import kept_for_forward, may_be_replicated
from torchlint.rules.rule import rule

_TRANSFERS = names.MOVES | {"type_as", "copy_", "expand_as", "view_as"}


@rule("TL305", "plain-tensor-attribute", __doc__, fix="unsafe", errors=(OTHER_DEVICE,))
def check(context: Context) -> Iterator[Finding]:
    for store, load in kept_for_forward(context):
        tensor = load.value
        if (
            type(tensor) is not Tensor
            or tensor.storage.role
            or store.is_registered
            or tensor.history.node
        ):
            continue
        use = _mixed_use(context, load, tensor) if store.place.frame.constructor else None
        if use and not _may_be_scalar(context, tensor) and may_be_replicated(context, store.owner):
            yield Finding(
                store.place.node,
                f"`{store.name}` is a plain tensor, which DataParallel does not copy to each GPU, "
                f"so {context.line(use.place)} will raise on several GPUs; use "
                "register_buffer(..., persistent=False)",
                [(use.place, "mixed with the replica's tensors")],
                _register(context, store),
            )


def _mixed_use(context: Context, load: Load, tensor: Tensor) -> Operation | None:
    for operation in context.events(Operation):
        if (
            operation.time >= load.time
            and operation.place.frame is load.place.frame
            and operation.name not in _TRANSFERS
        ):
            others = [
                other
                for other in operation.operands
                if other.storage is not tensor.storage and _is_on_replica(other, load)
            ]
            if others and any(other.storage is tensor.storage for other in operation.operands):
                return operation
    return None


def _is_on_replica(tensor: Tensor, load: Load) -> bool:
    history = tensor.history
    is_argument = tensor.storage.time == 0 and any(
        getattr(value, "tensor", None) is tensor
        for value in load.place.frame.scope.variables.values()
    )
    return bool(
        history.needs_grad
        or tensor.storage.role
        or is_argument
        or (history.is_uncertain and tensor.storage.is_tensor)
    )


def _may_be_scalar(context: Context, tensor: Tensor) -> bool:
    """Follow the operations that made a tensor back to one that gives it dimensions."""
    for _ in range(8):
        maker = next(
            (event for event in context.events(Operation) if event.place is tensor.storage.place),
            None,
        )
        if maker is None:
            return tensor.storage.made_by not in ("FloatTensor", "LongTensor", "Tensor")
        if maker.name in ("tensor", "sum", "mean", "norm", "max", "min"):
            return type(maker.arguments.get("data")) is not Sequence
        if not maker.operands:
            return False
        tensor = maker.operands[0]
    return True


def _register(context: Context, store: Store) -> Fix | None:
    statement = store.place.node
    if (
        type(statement) is not nodes.Assign
        or len(statement.targets) != 1
        or statement.value is None
    ):
        return None
    target = statement.targets[0]
    if type(target) is not nodes.Attribute or type(store.owner) is not Instance or store.previous:
        return None
    owner, value = context.text(target.value), context.text(statement.value)
    code = f'{owner}.register_buffer("{store.name}", {value}, persistent=False)'
    return make_fix(
        "register it as a buffer",
        context.edit.statement(statement, codemods.replace_with(code)),
        safe=False,
    )
