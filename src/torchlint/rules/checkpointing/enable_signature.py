"""A model's own `gradient_checkpointing_enable` takes no arguments, but Trainer passes one.

Since transformers 4.35, Trainer calls it with `gradient_checkpointing_kwargs=`. The rule reports
subclasses of the library's models, and wrappers that the file hands to a Trainer.

## Error

```text
got an unexpected keyword argument 'gradient_checkpointing_kwargs'
```

## Example

```python
from transformers import BertConfig, BertModel


class Encoder(BertModel):
    def gradient_checkpointing_enable(self):
        super().gradient_checkpointing_enable()


model = Encoder(BertConfig(hidden_size=12, num_hidden_layers=1, vocab_size=9))
model.gradient_checkpointing_enable(gradient_checkpointing_kwargs={})  # as Trainer does
```

## Use instead

```python
from transformers import BertConfig, BertModel


class Encoder(BertModel):
    def gradient_checkpointing_enable(self, **kwargs):
        super().gradient_checkpointing_enable(**kwargs)


model = Encoder(BertConfig(hidden_size=12, num_hidden_layers=1, vocab_size=9))
model.gradient_checkpointing_enable(gradient_checkpointing_kwargs={})  # as Trainer does
```

## Fix safety

There is no fix: the keywords must be passed on to whatever the method enables.

## Known misses

- Wrappers that another file hands to a Trainer.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Definition, Invocation
from torchlint.analysis.model.values import Class, External, Instance
from torchlint.analysis.query import queries
from torchlint.ir import nodes
from torchlint.knowledge import names
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

_ERRORS = (r"unexpected keyword argument 'gradient_checkpointing_kwargs'",)


@rule("TL216", "checkpointing-enable-takes-no-keywords", __doc__, errors=_ERRORS)
def check(context: Context) -> Iterator[Finding]:
    for definition in context.events(Definition):
        for method in definition.cls.node.body:
            if type(method) is nodes.Function and method.name == "gradient_checkpointing_enable":
                accepts = any(
                    given.kind == "**" or given.name == "gradient_checkpointing_kwargs"
                    for given in method.parameters
                )
                if not accepts and _meets_trainer(context, definition.cls):
                    yield Finding(
                        method,
                        "Trainer calls this method with `gradient_checkpointing_kwargs=` "
                        "(transformers 4.35 and newer), so it will raise TypeError; accept "
                        "**kwargs and pass them on",
                    )


def _meets_trainer(context: Context, cls: Class) -> bool:
    if any(
        base.startswith("transformers.") and names.HUGGING_FACE_MODEL.fullmatch(base)
        for base in queries.library_bases(cls)
    ):
        return True
    for call in context.events(Invocation):
        callee = call.callee
        bases = (
            [callee.name]
            if type(callee) is External
            else queries.library_bases(callee)
            if type(callee) is Class
            else []
        )
        if any(
            base.startswith(("transformers.", "trl.")) and base.endswith("Trainer")
            for base in bases
        ):
            if any(type(given) is Instance and given.cls is cls for given in call.call.values()):
                return True
    return False
