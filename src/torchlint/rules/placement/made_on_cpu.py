"""`forward` or a loss makes a tensor without a device, and combines it with the model's tensors.

`model.to(device)` moves parameters and buffers. `torch.zeros(n)` is still made on the CPU, so the
code works on a laptop and stops on a GPU. Tensors without dimensions, indices, and tensors that are
moved before they are used do no harm. The rule applies in a project that moves something to a
device and sets no default device.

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

The fix takes the device from a tensor that the function has at hand. It is safe if every run that
makes the tensor also combines it, since those runs fail today on any other device. It is unsafe for
a random draw, because another device has another generator.

## Known misses

- Helpers that only another file's `forward` calls.
- Functions that test the device, or that call `.cuda()` in only some runs.
- Tensors that pass through code that is out of sight.
- A meeting with an argument that is only used in arithmetic, and so may be a number.
"""

from collections.abc import Iterator

from torchlint.analysis.query import devices
from torchlint.core.diagnostics import Fix
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.knowledge import placement as facts
from torchlint.knowledge.errors import MIXED_DEVICES
from torchlint.rules.context import Context, Finding
from torchlint.rules.placement.habits import habits
from torchlint.rules.rule import rule


@rule("TL701", "tensor-made-on-cpu", __doc__, fix="safe", errors=(MIXED_DEVICES,))
def check(context: Context) -> Iterator[Finding]:
    project = habits(context)
    for stray in devices.made_in_models(context.journal):
        if project.moves_models and not project.sets_default_device:
            use, fix = stray.mixture.place, _fix(context, stray)
            yield Finding(
                stray.made.node,
                f"{context.quote(stray.made)} is made on the CPU wherever the model is, so "
                f"{context.quote(use)} ({context.line(use)}) will raise on a GPU; "
                f"{fix.title if fix else 'give it the device of the tensor that it meets'}",
                [(use, "meets a tensor on the model's device")],
                fix,
            )


def _fix(context: Context, stray: devices.Stray) -> Fix | None:
    node, lender = stray.made.node, devices.lender(context.journal, stray)
    if lender is None or type(node) is not nodes.Call or node.keyword("device"):
        return None
    name, device = getattr(node.function, "name", ""), f"{lender}.device"
    is_sure = context.runs.implies(stray.made, stray.mixture)
    if name.endswith(facts.DEVICELESS_FACTORIES) or node.keyword("generator"):
        edit = context.edit.expression(node, codemods.call_method("to", device))
        return make_fix(f"add `.to({device})`", edit, safe=is_sure)
    edit = context.edit.expression(node, codemods.set_keyword("device", device))
    safe = is_sure and name not in facts.RANDOM_FACTORIES
    return make_fix(f"pass `device={device}`", edit, safe=safe)
