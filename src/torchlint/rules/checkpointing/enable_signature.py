"""A model's own `gradient_checkpointing_enable` refuses a keyword that Trainer passes.

Since transformers 4.35, Trainer calls it with `gradient_checkpointing_kwargs=`, and 5.27 adds
`every_n_layers=` and `offload=`. Those two are asked for only if the project declares a version
that allows 5.27. The rule reports subclasses of the library's models, and wrappers that the project
hands to a Trainer.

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

- Wrappers that reach a Trainer through code that the analysis does not follow.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Invocation, Journal
from torchlint.analysis.model.values import (
    Class,
    External,
    Instance,
    Value,
)
from torchlint.analysis.query import queries
from torchlint.core.diagnostics import Fact
from torchlint.knowledge import hugging_face
from torchlint.knowledge.hugging_face import ENABLER, ENABLER_KEYWORDS
from torchlint.rules import facts
from torchlint.rules.checkpointing.hugging_face import library_of, methods
from torchlint.rules.checkpointing.overrides import refused_keyword
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

_GIVEN_TO_TRAINER = "given to a Trainer"
_ERRORS = (
    r"unexpected keyword argument 'gradient_checkpointing_kwargs'",
    r"gradient_checkpointing_enable\(\) got an unexpected keyword argument",
)


def _trained(context: Context) -> list[Fact]:
    return sorted(facts.about(_GIVEN_TO_TRAINER, cls) for cls in given_to_trainers(context.journal))


@rule("TL216", "checkpointing-enable-takes-no-keywords", __doc__, errors=_ERRORS, records=_trained)
def check(context: Context) -> Iterator[Finding]:
    releases = context.environment.releases("transformers")
    for cls, method in methods(context.journal, ENABLER["transformers"]):
        refused = refused_keyword(method, ENABLER_KEYWORDS, releases)
        if refused:
            is_librarys = library_of(cls) == "transformers"
            keyword, release = refused
            yield Finding(
                method,
                f"Trainer calls this method with `{keyword}=` (transformers {release} and newer), "
                "so it will raise TypeError; accept **kwargs and pass them on",
                needs=[] if is_librarys else [facts.about(_GIVEN_TO_TRAINER, cls)],
            )


def given_to_trainers(journal: Journal) -> Iterator[Class]:
    """The classes, with their bases, of the objects that a Trainer is made with."""
    for call in journal.all(Invocation):
        for value in call.call.values() if _is_trainer(call.callee) else ():
            for given in queries.alternatives(value):
                if type(given) is Instance and given.cls:
                    yield from given.cls.project_mro


def _is_trainer(callee: Value) -> bool:
    if type(callee) is Class:
        return any(map(hugging_face.is_trainer, queries.library_bases(callee)))
    return type(callee) is External and hugging_face.is_trainer(callee.name)
