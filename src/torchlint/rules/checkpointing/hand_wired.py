"""Gradient checkpointing of a Hugging Face model is wired by hand.

Since transformers 4.35, `gradient_checkpointing_enable()` gives each layer a function along with
the flag. A flag that is set by hand raises an AttributeError or silently does nothing, depending on
the version and the module.

The old override `_set_gradient_checkpointing(self, module, value)` sets only the flag. It is
reported where that does harm: when it is applied to layers that expect the function, when the
project declares transformers 4.35, which calls it with `enable=`, and on diffusers, which has done
the same since 0.33. An override whose own layers call torch's `checkpoint` is left alone.

## Error

```text
has no attribute '_gradient_checkpointing_func'
```

## Example

```python
from transformers import BertConfig, BertModel

model = BertModel(BertConfig(hidden_size=12, num_hidden_layers=1, vocab_size=9)).train()
model.encoder.layer[0].gradient_checkpointing = True
model(torch.tensor([[1, 2]])).pooler_output.sum().backward()
```

## Use instead

```python
from transformers import BertConfig, BertModel

model = BertModel(BertConfig(hidden_size=12, num_hidden_layers=1, vocab_size=9)).train()
model.gradient_checkpointing_enable()
model(torch.tensor([[1, 2]])).pooler_output.sum().backward()
```

## Fix safety

Unsafe: `gradient_checkpointing_enable()` turns checkpointing on for every submodule of the model.
There is no fix for the override, since deleting it loses transformers 4.34 and older.

## Known misses

- A flag that is set on one part of a model which the function receives as an argument.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Definition, Invocation, Segment, Store
from torchlint.analysis.model.values import (
    Bound,
    Builtin,
    Const,
    External,
    Instance,
    Unknown,
    Value,
)
from torchlint.analysis.query import queries
from torchlint.core.diagnostics import Fix
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.knowledge import names
from torchlint.knowledge.errors import NO_FUNCTION
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

_OVERRIDE = "_set_gradient_checkpointing"
_ENABLERS = {
    "transformers": "gradient_checkpointing_enable",
    "diffusers": "enable_gradient_checkpointing",
}
_ALL_ENABLERS = {*_ENABLERS.values(), "activation_checkpointing_enable"}
_ERRORS = (NO_FUNCTION, r"_set_gradient_checkpointing\(\) got an unexpected keyword argument")


@rule("TL202", "checkpointing-wired-by-hand", __doc__, fix="unsafe", errors=_ERRORS)
def check(context: Context) -> Iterator[Finding]:
    yield from _flags(context)
    yield from _overrides(context)


def _library_of(value: Value) -> str:
    """The Hugging Face library that made a model, if one did."""
    is_model = type(value) is Unknown and names.HUGGING_FACE_MODEL.fullmatch(value.origin)
    return value.origin.partition(".")[0] if type(value) is Unknown and is_model else ""


def _flags(context: Context) -> Iterator[Finding]:
    stores = context.events(Store)
    for store in context.own_events(Store):
        if store.name != "gradient_checkpointing" or type(store.owner) is not Unknown:
            continue
        if all(
            type(value) is Const and not value.value for value in queries.alternatives(store.value)
        ):
            continue
        holders = list(queries.holders(store.owner))
        library = next(filter(None, map(_library_of, holders)), "") or _blanket_library(
            context, store, holders
        )
        is_wired = any(other.name == "_gradient_checkpointing_func" for other in stores) or any(
            isinstance(call.callee, Builtin | Bound)
            and _method(call.callee) in _ALL_ENABLERS
            and not set(holders).isdisjoint(queries.holders(call.callee.receiver))
            for call in context.events(Invocation)
        )
        if library and not is_wired:
            yield Finding(
                store.place.node,
                f"setting `gradient_checkpointing` by hand on a {library} module gives it no "
                "`_gradient_checkpointing_func`, so training will raise AttributeError or "
                f"silently not checkpoint; call {_ENABLERS[library]}() on the model",
                fix=_enable(context, store, holders, _ENABLERS[library]),
            )


def _method(callee: Builtin | Bound) -> str:
    return callee.name if isinstance(callee, Builtin) else callee.function.node.name


def _blanket_library(context: Context, store: Store, holders: list[Value]) -> str:
    """For `True` set on every module of an unknown model, in a file that uses transformers."""
    is_blanket = (
        type(store.owner) is Unknown
        and store.owner.name == "modules"
        and type(store.value) is Const
    )
    is_foreign = not any(type(holder) is Instance for holder in holders) and not context.events(
        Segment
    )
    uses_library = any(node.module.partition(".")[0] == "transformers" for node in context.imports)
    return "transformers" if is_blanket and is_foreign and uses_library else ""


def _enable(context: Context, store: Store, holders: list[Value], enabler: str) -> Fix | None:
    statement = store.place.node
    if (
        type(statement) is not nodes.Assign
        or len(statement.targets) != 1
        or statement.value is None
    ):
        return None
    model: nodes.Node = statement.targets[0]
    for holder in holders:
        if not isinstance(model, nodes.Attribute | nodes.Subscript):
            break
        model = model.value
        if _library_of(holder):
            if type(statement.value) is not nodes.Literal and not _is_under(
                context, store, statement.value
            ):
                return None
            edit = context.edit.statement(
                statement, codemods.replace_with(f"{context.text(model)}.{enabler}()")
            )
            return make_fix(f"call `{enabler}()`", edit, safe=False)
    return None


def _is_under(context: Context, store: Store, value: nodes.Node) -> bool:
    """Whether the assignment is in the body of `if value:`."""
    function = store.place.function
    body = function.node.body if function else context.module.ir.body
    return any(
        type(node) is nodes.If
        and store.place.node in node.body
        and context.text(node.test) == context.text(value)
        for node in nodes.walk(*body)
    )


def _overrides(context: Context) -> Iterator[Finding]:
    for definition in context.events(Definition):
        bases = [
            base
            for base in queries.library_bases(definition.cls)
            if names.HUGGING_FACE_MODEL.fullmatch(base)
        ]
        for method in definition.cls.node.body if bases else ():
            if type(method) is nodes.Function and method.name == _OVERRIDE:
                if not any(
                    parameter.name == "enable" or parameter.kind == "**"
                    for parameter in method.parameters
                ):
                    if harm := _harm(context, method, bases[0].partition(".")[0]):
                        yield Finding(
                            method,
                            f"`{_OVERRIDE}` has the outdated (module, value) form, so {harm}; "
                            "delete the override",
                        )


def _harm(context: Context, method: nodes.Function, library: str) -> str:
    declared = context.environment.libraries.get(library)
    if library == "diffusers":
        return (
            "diffusers 0.33 and newer will raise TypeError on it"
            if not declared or declared >= (0, 33)
            else ""
        )
    if declared == (4, 35):
        return "transformers 4.35 will raise TypeError on it"
    tests = [
        call
        for call in context.events(Invocation)
        if call.place.function
        and call.place.function.node is method
        and type(call.callee) is External
    ]
    kinds = [
        kind
        for call in tests
        for given in call.call.positional[1:]
        for kind in queries.contents(given)
    ]
    names_library_layer = any(
        type(kind) is External and kind.name.startswith(names.HUGGING_FACE) for kind in kinds
    )
    takes_every_layer = any(
        type(kind) is Const and kind.value == "gradient_checkpointing" for kind in kinds
    )
    holds_library_layer = any(
        _library_of(value)
        for store in context.events(Store)
        if type(store.owner) is Instance
        for value in queries.alternatives(store.value)
    )
    expects_function = any(segment.api == "library" for segment in context.own_events(Segment))
    if names_library_layer or expects_function or (takes_every_layer and holds_library_layer):
        return (
            "transformers 4.35 and newer give the layers no `_gradient_checkpointing_func`, and "
            "training raises or does not checkpoint"
        )
    return ""
