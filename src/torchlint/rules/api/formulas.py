"""What the rules about unstable formulas share."""

from torchlint.analysis.query.references import Reference
from torchlint.core.diagnostics import Fix
from torchlint.fixes.editor import make_fix
from torchlint.ir import nodes
from torchlint.rules.api.rewrites import is_in_string
from torchlint.rules.context import Context


def is_one(node: nodes.Node) -> bool:
    return type(node) is nodes.Literal and type(node.value) is not bool and node.value == 1


def only_argument(call: nodes.Call) -> nodes.Node | None:
    arguments = call.arguments
    return arguments[0].value if len(arguments) == 1 and not arguments[0].keyword else None


def stable_call(
    context: Context, reference: Reference, old: nodes.Node, function: str, *arguments: nodes.Node
) -> Fix | None:
    """Replace `old` with a call of one of torch's functions, which may have a sign before it."""
    name = function.lstrip("-")
    # A function that was imported by name would leave its import unused.
    if type(reference.node) is not nodes.Attribute or is_in_string(reference):
        return None
    callee = f"{function.removesuffix(name)}{context.text(reference.node.value)}.{name}"
    code = f"{callee}({', '.join(map(context.text, arguments))})"
    return make_fix(f"use `torch.{name}`", context.edit.replace(old, code), safe=False)
