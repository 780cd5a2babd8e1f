"""`forward` or a loss makes a tensor without a device, and combines it with the model's tensors.

`model.to(device)` moves parameters and buffers. `torch.zeros(n)` is still made on the CPU, so the
code works on a laptop and stops on a GPU. Tensors without dimensions, indices, and tensors that are
moved before they are used do no harm. A report is
[held back](../configuration.md#findings-that-are-held-back) if nothing shows that the model is
moved to a GPU, or if the project sets a default device.

## Error

```text
on the expected device
```

That is the meta device's wording. On a GPU it is "Expected all tensors to be on the same device".

## Example

```python
class Ramp(nn.Linear):
    def forward(self, x):
        return super().forward(x) + torch.arange(4)


Ramp(4, 4).to("meta")(torch.ones(2, 4, device="meta"))
```

## Use instead

```python
class Ramp(nn.Linear):
    def forward(self, x):
        return super().forward(x) + torch.arange(4, device=x.device)


Ramp(4, 4).to("meta")(torch.ones(2, 4, device="meta"))
```

## Fix safety

The fix takes the device from a variable that is a tensor for every caller. It is safe if every run
that makes the tensor also combines it, since those runs fail today on any other device. It is
unsafe for a random draw, because another device has another generator, and where the tensor also
reaches code that may need it on the CPU, such as `pack_padded_sequence`.

## Known misses

- Helpers that no `forward` or loss of the project is seen to call.
- Functions that test the device, or that call `.cuda()` in only some runs.
- Tensors that pass through code that is out of sight.
- A combination with an argument that is only used in arithmetic, and so may be a number.
"""

from collections.abc import Iterator
from functools import partial

from torchlint.core.diagnostics import Fix
from torchlint.fixes.editor import codemods, make_fix
from torchlint.fixes.proposals import Alternatives
from torchlint.ir import nodes
from torchlint.knowledge import placement as facts
from torchlint.knowledge.errors import MIXED_DEVICES
from torchlint.rules.context import Context, Finding
from torchlint.rules.placement import devices, programs
from torchlint.rules.placement.operands import quote_use
from torchlint.rules.rule import rule


@rule(
    "TL701",
    "tensor-made-on-cpu",
    __doc__,
    fix="safe",
    errors=(MIXED_DEVICES,),
    records=programs.devices,
)
def check(context: Context) -> Iterator[Finding]:
    for mismatch in devices.made_in_models(context.journal):
        use = mismatch.mixture.place
        yield Finding(
            mismatch.made.node,
            f"{context.quote(mismatch.made)} is made on the CPU wherever the model is, so "
            f"{quote_use(context, mismatch.mixture)} ({context.line(use)}) will raise on a GPU",
            [(use, "combined here with a tensor on the model's device")],
            Alternatives(
                partial(_fixes, context, mismatch),
                "give it the device of the tensor that it is combined with",
            ),
            hold=programs.unless_moved(context, mismatch.mixture.place),
        )


def _fixes(context: Context, mismatch: devices.DeviceMismatch) -> Iterator[Fix | None]:
    node = mismatch.made.node
    if type(node) is not nodes.Call or node.keyword("device"):
        return
    name = getattr(node.function, "name", "")
    is_moved = name.endswith(facts.DEVICELESS_FACTORIES) or node.keyword("generator")
    safe = (
        context.runs.implies(mismatch.made, mismatch.mixture)
        and bool(is_moved or name not in facts.RANDOM_FACTORIES)
        and devices.is_only_computed_with(context.journal, mismatch)
    )
    for source in devices.device_sources(context.journal, mismatch):
        device = f"{source}.device"
        title, codemod = f"pass `device={device}`", codemods.set_keyword("device", device)
        if is_moved:
            title, codemod = f"add `.to({device})`", codemods.call_method("to", device)
        edit = context.edit.expression(node, codemod)
        yield make_fix(title, edit, safe=safe, tensors=[(mismatch.made, source)])
        if not safe:
            return
