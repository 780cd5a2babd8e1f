"""Gradient checkpointing of a Hugging Face model is wired by hand.

Since transformers 4.35 and diffusers 0.33, the library's switch gives each layer a function along
with the flag. A flag that is set by hand raises an AttributeError or silently does nothing,
depending on the version and the module. A project that is capped below those is not reported.

The old override `_set_gradient_checkpointing(self, module, value)` sets only the flag. It is
reported where that does harm: when it is applied to layers that expect the function, and when the
library calls it with `enable=`. diffusers does that, and so does transformers 4.35. Later releases
do unless a parameter is named `value`, so such an override is left alone if its own layers call
torch's `checkpoint`.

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
from functools import partial

from torchlint.analysis.model.events import Invocation, Journal, Segment, Store
from torchlint.analysis.model.values import (
    Const,
    External,
    Instance,
    Unknown,
    is_constant,
)
from torchlint.analysis.query import queries
from torchlint.analysis.query.statements import ancestors
from torchlint.core.diagnostics import Fix
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.knowledge import names
from torchlint.knowledge.errors import NO_FUNCTION
from torchlint.knowledge.hugging_face import (
    ENABLER,
    FLAG,
    FUNCTION,
    FUNCTION_SINCE,
    OLD_SETTER_FALLBACK_SINCE,
    SETTER,
    SETTER_KEYWORDS,
)
from torchlint.rules.checkpointing.hugging_face import is_enabled, library_of, methods
from torchlint.rules.checkpointing.overrides import refused_keyword
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

_ERRORS = (NO_FUNCTION, r"_set_gradient_checkpointing\(\) got an unexpected keyword argument")


@rule("TL202", "checkpointing-wired-by-hand", __doc__, fix="unsafe", errors=_ERRORS, is_advice=True)
def check(context: Context) -> Iterator[Finding]:
    for store in flags_set_by_hand(context.journal):
        library = _library(context, store)
        if library and context.environment.releases(library).may_be_from(FUNCTION_SINCE[library]):
            yield Finding(
                store.place.node,
                f"setting `gradient_checkpointing` by hand on a {library} module gives it no "
                "`_gradient_checkpointing_func`, so training raises AttributeError or "
                f"silently does not checkpoint; call {ENABLER[library]}() on the model",
                fix=partial(_enable, context, store, ENABLER[library]),
            )
    for cls, method in methods(context.journal, SETTER):
        library = library_of(cls)
        if library and (harm := _harm(context, method, library)):
            yield Finding(
                method, f"`{SETTER}` has an outdated form, so {harm}; delete the override"
            )


def _library(context: Context, store: Store) -> str:
    known = next(filter(None, map(library_of, queries.with_parents(store.owner))), "")
    if known or not is_blanket(context.journal, store):
        return known
    imports = context.at(store.place).references.imports
    is_used = any(node.module.partition(".")[0] == "transformers" for node in imports)
    return "transformers" if is_used else ""


def _harm(context: Context, method: nodes.Function, library: str) -> str:
    releases = context.environment.releases(library)
    refused = refused_keyword(method, SETTER_KEYWORDS[library], releases)
    if not refused:
        return ""
    keyword, release = refused
    if library == "diffusers" or all(given.name != "value" for given in method.parameters):
        return f"{library} {release} and newer will raise TypeError when they pass `{keyword}=`"
    lacks_fallback = releases.oldest == FUNCTION_SINCE[library] or not releases.may_be_from(
        OLD_SETTER_FALLBACK_SINCE
    )
    if lacks_fallback:
        return f"{library} {release} will raise TypeError when it passes `{keyword}=`"
    if flags_layers_that_need_the_function(context.journal, method):
        return (
            f"{library} {release} and newer give the layers no `_gradient_checkpointing_func`, "
            "and training raises or does not checkpoint"
        )
    return ""


def _enable(context: Context, store: Store, enabler: str) -> Fix | None:
    statement = store.place.node
    if (
        type(statement) is not nodes.Assign
        or len(statement.targets) != 1
        or statement.value is None
    ):
        return None
    model: nodes.Node = statement.targets[0]
    for parent in queries.with_parents(store.owner):
        if not isinstance(model, nodes.Attribute | nodes.Subscript):
            break
        model = model.value
        if library_of(parent):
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
    return any(
        store.place.node in node.body and context.text(node.test) == context.text(value)
        for node in ancestors(store.place)[:1]
        if type(node) is nodes.If
    )


def flags_set_by_hand(journal: Journal) -> Iterator[Store]:
    """The flag is turned on in a module that is out of sight, and nothing gives it the function."""
    stores = journal.all(Store)
    if any(store.name == FUNCTION for store in stores):
        return
    for store in stores:
        if store.name == FLAG and store.place.in_project and type(store.owner) is Unknown:
            values = queries.alternatives(store.value)
            is_off = all(type(value) is Const and not value.value for value in values)
            if not is_off and not is_enabled(journal, store.owner):
                yield store


def is_blanket(journal: Journal, store: Store) -> bool:
    """Whether a flag is set on every module of a model of which nothing is known."""
    owner = store.owner
    return (
        type(owner) is Unknown
        and owner.name == "modules"
        and type(store.value) is Const
        and not any(type(parent) is Instance for parent in queries.with_parents(owner))
        and not journal.all(Segment)
    )


def flags_layers_that_need_the_function(journal: Journal, setter: nodes.Function) -> bool:
    """Whether an old-style setter picks layers that do not call torch's checkpoint themselves."""
    picked = [
        kind
        for call in journal.all(Invocation)
        if call.place.function and call.place.function.node is setter
        if type(call.callee) is External  # isinstance or hasattr
        for given in call.call.positional[1:]
        for kind in queries.contents(given)
    ]
    if any(type(kind) is External and kind.name.startswith(names.HUGGING_FACE) for kind in picked):
        return True
    if any(is_constant(kind, FLAG) for kind in picked) and any(
        type(value) is Unknown and library_of(value)
        for store in journal.all(Store)
        if type(store.owner) is Instance
        for value in queries.alternatives(store.value)
    ):
        return True
    return any(
        segment.api == "library" and segment.place.in_project for segment in journal.all(Segment)
    )
