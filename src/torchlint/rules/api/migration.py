"""Fixing the uses of one import together, so that imports are added and removed to match."""

import os
import re

from torchlint.analysis.query.references import PACKAGES, Reference, meaning
from torchlint.core.diagnostics import Fix
from torchlint.fixes.editor import make_fix
from torchlint.fixes.imports import add_import, move_import, remove_import
from torchlint.ir import nodes
from torchlint.knowledge.api import OldName
from torchlint.rules.api.rewrites import REWRITES, Edits, Rewrite, is_in_string, replace
from torchlint.rules.api.targets import surely_has
from torchlint.rules.context import Context
from torchlint.source.file import LINE_END
from torchlint.source.lexical import COMMENT


def fixes(
    context: Context, references: list[Reference], table: dict[str, OldName]
) -> dict[nodes.Node, Fix | None]:
    """The fixes for references that have one origin, by their nodes."""
    origin = references[0].origin
    is_safe = all(_is_safe(context, found, table[found.name]) for found in references)
    title = f"use `{table[references[0].name].replacement}`"
    moved = table.get(meaning(origin))
    if moved and moved.rewrite == "name" and not _is_renamed(origin, moved):
        edits = move_import(context.module.source, origin, moved.replacement)
        fix = make_fix(title, *edits, safe=is_safe)
        return {found.node: fix for found in references}

    rewrites = [Rewrite(context, found) for found in references if found.node is not origin]
    made = [_edits(rewrite, table[rewrite.reference.name]) for rewrite in rewrites]
    if _frees_import(context, origin, rewrites):
        removal = remove_import(context.module.source, origin)
        together = [edit for edits in made for edit in edits]
        if fix := make_fix(title, *together, removal, safe=is_safe):
            return {found.node: fix for found in references}
    return {
        found.node: make_fix(
            f"use `{table[found.name].replacement}`",
            *edits,
            safe=all(
                _is_safe(context, other, table[other.name])
                for other in references
                if other.name == found.name
            ),
        )
        for found, edits in zip((rewrite.reference for rewrite in rewrites), made, strict=True)
    }


def _is_renamed(origin: nodes.Import, old: OldName) -> bool:
    """Whether the variable would keep a name that is out of date, and can be done without."""
    is_same = old.replacement.endswith(f".{origin.name}")
    return not is_same and not origin.aliased and old.status != "removed"


def _is_safe(context: Context, reference: Reference, old: OldName) -> bool:
    # A class that is handed on may be for `isinstance`, which the replacement would not pass.
    is_handed_on = isinstance(reference.parent, nodes.Argument | nodes.Display)
    is_class = old.rewrite in ("device", "autocast") or old.name.rpartition(".")[2][0].isupper()
    return surely_has(context, old.available) and not (is_class and is_handed_on)


def _edits(rewrite: Rewrite, old: OldName) -> Edits:
    context, reference = rewrite.context, rewrite.reference
    edits = REWRITES[old.rewrite](rewrite, reference.call)
    if None in edits or is_in_string(reference):
        return [None]
    node = reference.node
    edits.append(replace(context, node.start, node.end, rewrite.spell(old.replacement)))
    # A local import could hide a name that the function gets from a star import.
    is_local = reference.origin not in context.module.ir.body
    if rewrite.missing and is_local and context.references.bindings("*", reference.path):
        return [None]
    for package in rewrite.missing:
        # It is added beside the origin, so it must mean nothing yet both there and here.
        paths = (reference.path, context.references.path_to(reference.origin))
        if any(context.references.bindings(package, path) for path in paths):
            return [None]
        module = "collections.abc" if package == "collections" else package
        anchor = _first_import(context, reference.origin)
        edits.append(add_import(context.module.source, anchor, f"import {module}"))
    return edits


def _first_import(context: Context, origin: nodes.Import) -> nodes.Import:
    """Fixes that add the same import do so at one place, so that only one of them does."""
    body = context.module.ir.body
    imports = (node for node in body if type(node) is nodes.Import and origin in body)
    return next((node for node in imports if node.module.partition(".")[0] in PACKAGES), origin)


def _frees_import(context: Context, origin: nodes.Import, rewrites: list[Rewrite]) -> bool:
    """Whether these uses are all that the import is for, and may be fixed as one."""
    source = context.module.source
    if (
        not rewrites
        or any(origin.name in rewrite.variables for rewrite in rewrites)
        or not isinstance(context.references.imports[origin], nodes.Module | nodes.Function)
        or os.path.basename(source.path) == "__init__.py"
        or origin.name in source.unread_names
    ):
        return False
    # The text is counted because the IR lacks `__all__`'s meaning and return annotations.
    rest = source.text[: origin.start] + source.text[origin.end :]
    code = re.sub(rf"(?m)^[ \t]*(?:{COMMENT}|from [\w.]+)", "", rest)
    if len(re.findall(rf"(?<![\w.]){origin.name}\b", code)) != len(rewrites):
        return False
    if origin in context.module.ir.body and {origin.name, "*"} & {
        *context.project.around(source).taken_names()
    }:
        return False
    lines = LINE_END.split(source.text)
    places = [origin, *(rewrite.reference.node for rewrite in rewrites)]
    return not any("noqa" in lines[source.position(node.start)[0] - 1].lower() for node in places)
