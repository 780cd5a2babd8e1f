"""How one use of an old name becomes a use of its replacement."""

from collections.abc import Callable
from dataclasses import dataclass, field

from torchlint.analysis.query.references import Reference
from torchlint.core.diagnostics import Edit
from torchlint.fixes.editor import codemods
from torchlint.ir import nodes
from torchlint.rules.context import Context

Edits = list[Edit | None]


@dataclass
class Rewrite:
    context: Context
    reference: Reference
    # The variables that the new code reads, and the modules to import for them.
    variables: set[str] = field(default_factory=set)
    missing: set[str] = field(default_factory=set)

    def spell(self, name: str) -> str:
        spelling = self.context.references.spelling(name, self.reference)
        if spelling is None:
            self.missing.add(name.partition(".")[0])
        self.variables.add((spelling or name).partition(".")[0])
        return spelling or name

    @property
    def device(self) -> str:
        """The `cuda` of `torch.cuda.amp`, as a literal."""
        return f'"{self.reference.name.split(".")[1]}"'


def is_in_string(reference: Reference) -> bool:
    """Whether a use is in an f-string, where new quotes may end it and `=` prints the code."""
    return any(type(node) is nodes.Opaque and node.kind == "text" for node in reference.path)


def _insert(offset: int, code: str) -> Edit:
    return Edit(offset, offset, code)


def _is_positional(argument: nodes.Argument) -> bool:
    value = argument.value
    is_generator = type(value) is nodes.Comprehension and value.kind == "generator"
    return not argument.keyword and not is_generator


def _single(rewrite: Rewrite, call: nodes.Call | None) -> Edits:
    """The two agree only when given nothing but their first argument."""
    return [] if call and len(call.arguments) == 1 and _is_positional(call.arguments[0]) else [None]


def _list(rewrite: Rewrite, call: nodes.Call | None) -> Edits:
    if not call or len(call.arguments) < 2 or not all(map(_is_positional, call.arguments)):
        return [None]
    return [_insert(call.arguments[0].start, "["), _insert(call.arguments[-1].end, "]")]


def _prepend(rewrite: Rewrite, call: nodes.Call, code: str) -> Edit:
    if not call.arguments:
        return _insert(call.end - 1, code)
    start, source = call.arguments[0].start, rewrite.context.module.source
    indent = source.text[start - source.position(start)[1] + 1 : start]
    return _insert(start, code + (", " if indent.strip() else "," + source.newline + indent))


def _device(rewrite: Rewrite, call: nodes.Call | None) -> Edits:
    return [_prepend(rewrite, call, rewrite.device) if call else None]


def _autocast(rewrite: Rewrite, call: nodes.Call | None) -> Edits:
    """The old class fixes the dtype, where the new one takes that of an enclosing autocast."""
    if not call or call.keyword("*") or call.keyword("**"):
        return [None]
    positional = [given for given in call.arguments if not given.keyword]
    if len(positional) > 1:
        return [None]  # the order has changed between releases
    code = rewrite.device
    if not call.keyword("dtype"):
        code += ", dtype=" + rewrite.spell("torch.float16" if "cuda" in code else "torch.bfloat16")
    edit = _prepend(rewrite, call, code)
    if positional and type(positional[0].value) is nodes.Assign:
        return [None]  # `:=` would need parentheses
    return [_insert(edit.start, edit.text + "enabled=" * len(positional))]


def _device_type(rewrite: Rewrite, call: nodes.Call | None) -> Edits:
    node, parent = rewrite.reference.node, rewrite.reference.parent
    if call:
        codemod = codemods.set_keyword("device_type", rewrite.device)
        return [rewrite.context.edit.expression(call, codemod)]
    is_decorator = type(parent) is nodes.Function and node in parent.decorators
    return [_insert(node.end, f"(device_type={rewrite.device})") if is_decorator else None]


# What must change besides the name. None among the edits means that this use has no exact rewrite.
REWRITES: dict[str, Callable[[Rewrite, nodes.Call | None], Edits]] = {
    "": lambda rewrite, call: [None],
    "name": lambda rewrite, call: [],
    "single": _single,
    "list": _list,
    "device": _device,
    "autocast": _autocast,
    "device_type": _device_type,
}
