"""The fix that turns a plain tensor attribute into a buffer."""

from torchlint.analysis.model.events import Store
from torchlint.analysis.model.values import Instance
from torchlint.core.diagnostics import Fix
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.rules.context import Context


def register_as_buffer(context: Context, store: Store) -> Fix | None:
    statement = store.place.node
    if (
        type(statement) is not nodes.Assign
        or len(statement.targets) != 1
        or statement.value is None
    ):
        return None
    target = statement.targets[0]
    if type(target) is not nodes.Attribute or type(store.owner) is not Instance or store.previous:
        return None
    owner, value = context.text(target.value), context.text(statement.value)
    code = f'{owner}.register_buffer("{store.name}", {value}, persistent=False)'
    return make_fix(
        "register it as a buffer",
        context.edit.statement(statement, codemods.replace_with(code)),
        safe=False,
    )
