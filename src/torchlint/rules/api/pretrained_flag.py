"""A torchvision model is built with `pretrained` or `pretrained_backbone`.

torchvision 0.13 replaced them with `weights` and `weights_backbone`, and warns about each use. The
rule is quiet when the project supports an older torchvision, or a torch before 1.12.

## Example

```python
import warnings

from torchvision import models

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    model = models.resnet18(pretrained=False)
assert not caught
```

## Use instead

```python
import warnings

from torchvision import models

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    model = models.resnet18(weights=None)
assert not caught
```

## Fix safety

For `pretrained=True` the fix names the weights that the flag loads today, such as
`"IMAGENET1K_V1"`, which are often not `"DEFAULT"`. It is safe when the project declares torchvision
0.13 or torch 1.12, or newer, and the call has no `**kwargs`. There is none where other arguments
choose the weights, as for quantized models.

## Known misses

- Builders that are looked up, as in `models.__dict__[name]`, or loaded by `torch.hub`.
- A flag that is passed by position and is not a literal.
"""

from collections.abc import Iterator

from torchlint.analysis.query.fallbacks import is_fallback
from torchlint.core.diagnostics import Edit
from torchlint.fixes.editor import make_fix
from torchlint.ir import nodes
from torchlint.knowledge.torchvision_models import FLAGS, legacy_weights
from torchlint.rules.api.rewrites import is_in_string, replace
from torchlint.rules.api.targets import torchvision_has
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL507", "pretrained-flag", __doc__, fix="safe")
def check(context: Context) -> Iterator[Finding]:
    has_weights = torchvision_has(context, (0, 13), with_torch=(1, 12))
    if has_weights is False:
        return
    builders = filter(legacy_weights, context.references.spelled_under("torchvision.models"))
    for reference, call in context.references.calls(*builders):
        if is_fallback(context.references, reference):
            continue
        is_safe = bool(has_weights) and not call.keyword("**")
        for flag, weights in legacy_weights(reference.name).items():
            given = call.keyword(flag) or (_by_position(call) if flag == "pretrained" else None)
            if given is None:
                continue
            keyword = FLAGS[flag]
            # A keyword cannot come before a positional argument.
            later = call.arguments[call.arguments.index(given) + 1 :]
            is_stuck = any(other.keyword in ("", "*") for other in later) or call.keyword(keyword)
            edit = None
            if not is_stuck and not is_in_string(reference):
                edit = _edit(context, given, keyword, weights)
            loaded = f'"{weights}"' if weights else "..."
            advice = "None" if _literal(given) is False else loaded
            yield Finding(
                given,
                f"`{flag}` was deprecated in torchvision 0.13, so it warns and may be removed; "
                f"pass {keyword}={advice}",
                fix=make_fix(f"pass `{keyword}`", edit, safe=is_safe),
            )


def _literal(given: nodes.Argument) -> object:
    return given.value.value if type(given.value) is nodes.Literal else ...


def _by_position(call: nodes.Call) -> nodes.Argument | None:
    first = call.arguments[0] if call.arguments else None
    return first if first and not first.keyword and type(_literal(first)) is bool else None


def _edit(
    context: Context, given: nodes.Argument, keyword: str, weights: str | None
) -> Edit | None:
    value = given.value
    if _literal(given) in (False, None):
        code = "None"
    elif weights is None:
        return None
    elif _literal(given) == 1:
        code = f'"{weights}"'
    elif isinstance(value, nodes.Name | nodes.Attribute | nodes.Subscript | nodes.Call):
        code = f'"{weights}" if {context.text(value)} else None'
    else:
        code = f'"{weights}" if ({context.text(value)}) else None'
    return replace(context, given.start, given.end, f"{keyword}={code}")
