"""`checkpoint` or `checkpoint_sequential` is called without `use_reentrant`.

That means the reentrant mode. Since 2.1 torch warns about it, and it has announced that the call
will raise. The rule is quiet when the target lacks the keyword: before 1.11, or before 2.0 for
`checkpoint_sequential`.

## Example

```python
import warnings

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    checkpoint(torch.tanh, torch.randn(4, requires_grad=True))
assert not caught
```

## Use instead

```python
import warnings

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    checkpoint(torch.tanh, torch.randn(4, requires_grad=True), use_reentrant=False)
assert not caught
```

## Fix safety

The fix adds `use_reentrant=True`, which is what the call does today, so it is safe. With no target
it assumes torch 1.11 or newer. torch recommends `False`, which can break working code. There is no
fix where the reentrant mode is itself a bug that a TL2 rule finds, even if that rule is not
selected.

## Known misses

- Calls with `**kwargs`, which may hold the keyword.
- Calls through a variable or a `partial`.
"""

from collections.abc import Iterator

from torchlint.analysis.model.logic import Exhausted
from torchlint.analysis.query.fallbacks import is_fallback
from torchlint.analysis.semantics.checkpointing import OWN_KEYWORDS
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.rules.api.targets import may_have, surely_has
from torchlint.rules.checkpointing import (
    captured_activation,
    grad_through_segment,
    keyword_argument,
    nested_output,
    no_input_needs_grad,
    non_tensor_argument,
)
from torchlint.rules.checkpointing.modes import NON_REENTRANT_SINCE
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

_SEQUENTIAL = "torch.utils.checkpoint.checkpoint_sequential"
_KEYWORD_SINCE = {"torch.utils.checkpoint.checkpoint": NON_REENTRANT_SINCE, _SEQUENTIAL: (2, 0)}
_REENTRANT_KEYWORDS = OWN_KEYWORDS - {"context_fn", "debug"} | {"functions", "segments", "input"}
_BUGS_OF_THE_MODE = (
    non_tensor_argument.check,
    keyword_argument.check,
    captured_activation.check,
    nested_output.check,
    no_input_needs_grad.check,
    grad_through_segment.check,
)
_PROBLEM = "without `use_reentrant` this checkpoint is reentrant, and torch 2.1 and newer warn"


@rule("TL505", "implicit-reentrant-checkpoint", __doc__, fix="safe")
def check(context: Context) -> Iterator[Finding]:
    calls = [
        (call, _KEYWORD_SINCE[reference.name])
        for reference, call in context.references.calls(*_KEYWORD_SINCE)
        if may_have(context, _KEYWORD_SINCE[reference.name])
        and not _may_name_mode(call, reference.name)
        and not is_fallback(context.references, reference)
    ]
    broken = _broken_by_the_mode(context) if calls else set()
    for call, since in calls:
        keywords = {given.keyword for given in call.arguments} - {"", "*"}
        if not keywords <= _REENTRANT_KEYWORDS or (broken and call in broken):
            advice = "that mode does not suit this call, so pass use_reentrant=False"
            yield Finding(call, f"{_PROBLEM}; {advice}")
            continue
        edit = context.edit.expression(call, codemods.set_keyword("use_reentrant", "True"))
        is_safe = broken is not None and surely_has(context, since)
        yield Finding(
            call,
            f"{_PROBLEM}; pass use_reentrant=False, or True to keep today's behaviour",
            fix=make_fix("pass `use_reentrant=True`", edit, safe=is_safe),
        )


def _may_name_mode(call: nodes.Call, name: str) -> bool:
    keywords = [given.keyword for given in call.arguments]
    is_by_position = name == _SEQUENTIAL and ("*" in keywords or keywords.count("") > 3)
    return is_by_position or "use_reentrant" in keywords or "**" in keywords


def _broken_by_the_mode(context: Context) -> set[nodes.Node] | None:
    """The calls where `True` would write a bug down, or None if that cannot be told."""
    found: set[nodes.Node] = set()
    try:
        for other in _BUGS_OF_THE_MODE:
            context.renew_budget()
            for finding in other.check(context) if other.check else ():
                found |= {finding.node, *(place.node for place, _ in finding.related if place)}
    except Exhausted:
        return None
    return found
