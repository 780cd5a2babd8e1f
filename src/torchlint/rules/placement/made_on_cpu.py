"""`forward` or a loss makes a tensor without a device, and combines it with the model's tensors.

`model.to(device)` moves parameters and buffers. `torch.zeros(n)` is still made on the CPU, so the
code works on a laptop and stops on a GPU. Tensors without dimensions, indices, and tensors that are
moved before they are used do no harm. A report is
[held back](../configuration.md#findings-that-are-held-back) if nothing shows that the model is
moved to a GPU, if the project sets a default device, or if the tensor outlives the function or the
forward that makes it and no program is seen to run into the error. So is one in a function that is
no loss and that no module calls, unless a program runs it.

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
- Code that runs only under a test of the device.
- Tensors that pass through code that is out of sight.
- A combination with an argument that is only used in arithmetic, and so may be a number.
"""

from collections.abc import Iterator
from functools import partial

from torchlint.analysis.model.events import (
    Backward,
    Invocation,
    Journal,
    Operation,
    frame_of,
    place_of,
)
from torchlint.analysis.model.placement_events import Conversion
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import (
    Builtin,
    Tensor,
    Value,
)
from torchlint.analysis.query import callees, queries
from torchlint.analysis.semantics import losses, placements
from torchlint.core.diagnostics import Fix, Hold
from torchlint.fixes.editor import codemods, make_fix
from torchlint.fixes.proposals import Alternatives
from torchlint.ir import nodes
from torchlint.ir.bindings import bindings
from torchlint.knowledge import placement as facts
from torchlint.knowledge.errors import MIXED_DEVICES
from torchlint.rules.context import Context, Finding
from torchlint.rules.placement import devices, programs
from torchlint.rules.placement.devices import DeviceMismatch, Mismatches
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
    for mismatch in made_in_models(context.journal):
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
            hold=programs.unless_certain(mismatch.made, use)
            or programs.unless_moved(context, use)
            or _unless_used(context, mismatch),
            runs=Mismatches(context.journal).runs_on_gpu(mismatch),
        )


def _unless_used(context: Context, mismatch: DeviceMismatch) -> Hold | None:
    """In a project that works, such code is mostly unused, or meant for data on the CPU."""
    use = mismatch.mixture
    if use.place.in_script:
        return None
    receivers = (place.receiver for place in use.place.stack() if place.receiver)
    if any(map(queries.is_module, receivers)) or _is_in_loss(context.journal, use.place):
        return None
    return Hold(facts.DEVICES, "no model or loss is seen to use the function", "code")


def _fixes(context: Context, mismatch: devices.DeviceMismatch) -> Iterator[Fix | None]:
    node = mismatch.made.node
    if type(node) is not nodes.Call or node.keyword("device") or node.keyword("return_tensors"):
        return
    name = nodes.last_name(node.function)
    is_moved = name.endswith(facts.DEVICELESS_FACTORIES) or node.keyword("generator")
    safe = (
        context.runs.implies(mismatch.made, mismatch.mixture)
        and bool(is_moved or name not in facts.RANDOM_FACTORIES)
        and is_only_computed_with(context.journal, mismatch)
    )
    for source in device_sources(context.journal, mismatch):
        device = f"{source}.device"
        title, codemod = f"pass `device={device}`", codemods.set_keyword("device", device)
        if is_moved:
            title, codemod = f"add `.to({device})`", codemods.call_method("to", device)
        edit = context.edit.expression(node, codemod)
        yield make_fix(title, edit, safe=safe, tensors=[(mismatch.made, source)])
        if not safe:
            return


def made_in_models(journal: Journal) -> Iterator[DeviceMismatch]:
    """CPU tensors that a forward or a loss makes, or takes from a global. One per expression."""
    mismatches, found = Mismatches(journal), set()
    for mismatch in mismatches:
        if mismatch.made.in_project and mismatch.made.node not in found:
            if mismatches.is_models_own(mismatch) and mismatches.is_reached(mismatch):
                found.add(mismatch.made.node)
                if not _is_example_input(journal, mismatch):
                    yield mismatch


def _is_in_loss(journal: Journal, place: Place) -> bool:
    """Whether the entry that runs a place goes on to a criterion, or gives a loss."""
    later = (op for op in journal.around(Operation, place.time) if op.time >= place.time)
    backwards = (each for each in journal.around(Backward, place.time) if each.time > place.time)
    return any(backwards) or any(losses.is_criterion(op.name) for op in later)


def _is_example_input(journal: Journal, mismatch: DeviceMismatch) -> bool:
    """A function that exports a model makes its inputs for where the model then is."""
    exports = callees.calls(journal, *facts.EXPORTERS)
    return any(mismatch.made.frame is at.frame for call in exports for at in call.place.stack())


def is_only_computed_with(journal: Journal, mismatch: DeviceMismatch) -> bool:
    """Whether the CPU tensor and its results meet nothing that may need them on the CPU."""

    def is_the_cpu_tensor(tensor: Tensor) -> bool:
        return queries.placement_of(tensor).device_from is mismatch.made

    def can_follow(tensor: Tensor) -> bool:
        placement = queries.placement_of(tensor)
        made = placement.device_from if placement.device in ("default", "cpu") else None
        is_made_here = made is not None and (
            made.in_forward or made.shares_call_with(mismatch.made)
        )
        is_number = not tensor.storage.is_tensor and placements.may_be_number(tensor)
        return is_made_here or is_number or _is_beside(tensor, mismatch.mixture.other)

    time, operations = mismatch.made.time, journal.by(Operation, place_of)
    for call in journal.around(Invocation, time):
        callee = call.callee
        is_pythons = type(callee) is Builtin and not queries.tensor_of(callee.receiver)
        if not (is_pythons or call.place.is_followed or call.place in operations):
            if any(
                is_the_cpu_tensor(t) for value in call.call.values() for t in queries.tensors(value)
            ):
                return False
    return all(
        all(map(can_follow, operation.operands))
        for operation in journal.around(Operation, time)
        if any(map(is_the_cpu_tensor, operation.operands))
    ) and not any(
        e.placement.device_from is mismatch.made for e in journal.around(Conversion, time)
    )


def device_sources(journal: Journal, mismatch: DeviceMismatch) -> list[str]:
    """The variables that hold a tensor on the right device at the factory call, best first."""
    made, meeting = mismatch.made, mismatch.mixture.place.beside(mismatch.made)
    if made.function is None:
        return []
    operations, calls = journal.by(Operation, frame_of), journal.by(Invocation, frame_of)
    near = sorted(
        (event.place for event in (*operations.get(made.frame, ()), *calls.get(made.frame, ()))),
        key=lambda place: (place is not meeting, abs(place.time - made.time)),
    )
    bound, found = list(bindings(*made.function.node.body)), []
    out_of_scope = {
        name
        for node in nodes.find(nodes.Comprehension, made.function.node)
        if not node.start < made.node.start < node.end
        for name in nodes.names_in(*(clause.target for clause in node.clauses))
    }
    for place in near:
        for node, value in place.inputs or []:
            if type(node) is nodes.Name and _is_beside(value, mismatch.mixture.other):
                first, last = sorted((node.start, made.node.start))
                own = (each for each in bound if each.name == node.name and not each.is_update)
                if not any(first < each.since <= last for each in own):
                    if journal.logic.implies(made.guard, place.guard):
                        found.append(node.name)
    return [name for name in dict.fromkeys(found) if name not in out_of_scope]


def _is_beside(value: Value, other: Tensor) -> bool:
    def is_beside(tensor: Tensor | None) -> bool:
        if tensor is None or tensor is other:
            return tensor is other
        device = queries.placement_of(tensor).device
        is_activation = device != "input" or tensor.history.node is not None
        return tensor.storage.is_tensor and is_activation and device not in ("", "default", "cpu")

    return all(is_beside(queries.tensor_of(option)) for option in queries.alternatives(value))
