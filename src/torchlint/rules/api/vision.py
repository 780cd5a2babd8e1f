"""The queries about what torchvision has deprecated."""

from collections.abc import Iterator

from torchlint.analysis.query.fallbacks import plain_references
from torchlint.analysis.query.references import Reference
from torchlint.core.diagnostics import Edit
from torchlint.fixes.editor import make_fix
from torchlint.ir import nodes
from torchlint.knowledge.torchvision_models import FLAGS, legacy_weights
from torchlint.rules.api.rewrites import is_in_string
from torchlint.rules.api.targets import torchvision_has
from torchlint.rules.context import Context, Finding


def pretrained_flags(context: Context) -> Iterator[Finding]:
    has_weights = torchvision_has(context.environment, (0, 13), with_torch=(1, 12))
    if has_weights is False:
        return
    builders = set(filter(legacy_weights, context.references.spelled_under("torchvision.models")))
    for reference in plain_references(context.references, context.project, builders):
        if (call := reference.call) is None:
            continue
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
                edit = _weights_edit(context, given, keyword, weights)
            loaded = f'"{weights}"' if weights else "..."
            advice = "None" if _literal(given) is False else loaded
            yield Finding(
                given,
                f"`{flag}` was deprecated in torchvision 0.13, so it warns and may be removed; "
                f"pass {keyword}={advice}",
                fix=make_fix(f"pass `{keyword}`", edit, safe=bool(has_weights)),
            )


def _literal(given: nodes.Argument) -> object:
    return given.value.value if type(given.value) is nodes.Literal else ...


def _by_position(call: nodes.Call) -> nodes.Argument | None:
    first = call.arguments[0] if call.arguments else None
    return first if first and not first.keyword and type(_literal(first)) is bool else None


def _weights_edit(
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
    return context.edit.replace(given, f"{keyword}={code}")


def to_tensor_uses(context: Context) -> Iterator[Finding]:
    if torchvision_has(context.environment, (0, 16), with_torch=(2, 1)) is False:
        return
    names = ["torchvision.transforms.v2.ToTensor"]
    for reference in plain_references(context.references, context.project, names):
        yield Finding(
            reference.node,
            "`v2.ToTensor` is deprecated, so it warns and may be removed; use `v2.ToImage()` "
            "and then `v2.ToDtype(torch.float32, scale=True)`",
            fix=make_fix(
                "use `ToImage` and `ToDtype`", _transforms_edit(context, reference), safe=False
            ),
        )


def _transforms_edit(context: Context, reference: Reference) -> Edit | None:
    call, node = reference.call, reference.node
    dtype = context.references.spelling("torch.float32", reference)
    if not call or call.arguments or not dtype or type(node) is not nodes.Attribute:
        return None
    v2 = context.text(node.value)
    code = f"{v2}.Compose([{v2}.ToImage(), {v2}.ToDtype({dtype}, scale=True)])"
    return context.edit.replace(call, code)
