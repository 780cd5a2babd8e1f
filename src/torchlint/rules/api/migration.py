"""Fixing the uses of one import together, so that imports are added and removed to match."""

import os

from torchlint.analysis.query.references import PACKAGES, Reference, meaning
from torchlint.core.diagnostics import Fix
from torchlint.fixes.editor import make_fix
from torchlint.fixes.imports import add_import, is_read_exactly, move_import, remove_import
from torchlint.ir import nodes
from torchlint.knowledge.api import OldName
from torchlint.project.index.outline import ANY_NAME
from torchlint.rules.api.rewrites import REWRITES, Edits, Rewrite, is_in_string
from torchlint.rules.context import Context
from torchlint.source.suppression import Suppressions


def fixes(
    context: Context, references: list[Reference], table: dict[str, OldName]
) -> dict[nodes.Node, Fix | None]:
    """The fixes for references that have one origin, by their nodes."""
    origin = references[0].origin
    unsafe = {use.name for use in references if not _is_safe(context, use, table[use.name])}
    is_safe = not unsafe
    title = f"use `{table[references[0].name].replacement}`"
    moved = table.get(meaning(origin))
    if moved and moved.rewrite == "name" and not _is_renamed(origin, moved):
        edits = move_import(context.module.source, origin, moved.replacement)
        fix = make_fix(title, *edits, safe=is_safe)
        return {use.node: fix for use in references}

    rewrites = [Rewrite(context, use) for use in references if use.node is not origin]
    made = [_edits(rewrite, table[rewrite.reference.name]) for rewrite in rewrites]
    found = {
        use.node: make_fix(
            f"use `{table[use.name].replacement}`", *edits, safe=use.name not in unsafe
        )
        for use, edits in zip((rewrite.reference for rewrite in rewrites), made, strict=True)
    }
    if all(found.values()) and _frees_import(context, origin, rewrites):
        removal = remove_import(context.module.source, origin)
        together = [edit for edits in made for edit in edits]
        # Each use could carry it, but then the findings would grow as the square of their number.
        if fix := make_fix(title, *together, removal, safe=is_safe):
            found |= {origin: fix, rewrites[0].reference.node: fix}
    return found


def _is_renamed(origin: nodes.Import, old: OldName) -> bool:
    """Whether the variable would keep a name that is out of date, and can be done without."""
    is_same = old.replacement.endswith(f".{origin.name}")
    return not is_same and not origin.aliased and old.status != "removed"


def _is_safe(context: Context, reference: Reference, old: OldName) -> bool:
    # A class that is handed on may be for `isinstance`, which the replacement would not pass.
    is_handed_on = isinstance(reference.parent, nodes.Argument | nodes.Display)
    is_class = old.rewrite in ("device", "autocast") or old.name.rpartition(".")[2][0].isupper()
    torch = context.environment.releases()
    # With no release declared, a removed name is taken to be broken, as it is today.
    is_broken = old.status == "removed" and not torch.is_declared
    is_there = not old.available or torch.surely_from(old.available) or is_broken
    return is_there and not (is_class and is_handed_on)


def _edits(rewrite: Rewrite, old: OldName) -> Edits:
    context, reference = rewrite.context, rewrite.reference
    edits = REWRITES[old.rewrite](rewrite, reference.call)
    if None in edits or is_in_string(reference):
        return [None]
    node = reference.node
    edits.append(context.edit.replace(node, rewrite.spell(old.replacement)))
    # A local import could hide a name that the function gets from a star import.
    is_local = type(context.references.imports[reference.origin]) is not nodes.Module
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
    holders = context.references.imports
    if type(holders[origin]) is not nodes.Module:
        return origin
    imports = (node for node, holder in holders.items() if type(holder) is nodes.Module)
    return next((node for node in imports if node.module.partition(".")[0] in PACKAGES), origin)


def _frees_import(context: Context, origin: nodes.Import, rewrites: list[Rewrite]) -> bool:
    """Whether these uses are all that the import is for, and may be fixed as one."""
    source, holder = context.module.source, context.references.imports[origin]
    if (
        not rewrites
        or any(origin.name in rewrite.variables for rewrite in rewrites)
        or not isinstance(holder, nodes.Module | nodes.Function)
        or os.path.basename(source.path) == "__init__.py"
        or not is_read_exactly(source, origin.name, len(rewrites))
    ):
        return False
    # The fix of one finding must not rewrite another that is suppressed.
    places = [origin, *(rewrite.reference.node for rewrite in rewrites)]
    lines = {source.position(node.start)[0] for node in places}
    if any(directive.line in lines for directive in Suppressions(source).directives):
        return False
    taken = context.surroundings.taken_names() if type(holder) is nodes.Module else ()
    return {origin.name, ANY_NAME}.isdisjoint(taken)
