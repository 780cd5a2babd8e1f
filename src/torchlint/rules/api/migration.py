"""Fixing the uses of one import together, so that imports are added and removed to match."""

import os
from collections.abc import Iterator
from functools import lru_cache

from torchlint.analysis.query.references import PACKAGES, Reference, meaning
from torchlint.core.diagnostics import Edit, Fix
from torchlint.fixes.editor import make_fix
from torchlint.fixes.imports import add_import, is_read_exactly, move_import, remove_import
from torchlint.ir import nodes
from torchlint.knowledge.api import OldName
from torchlint.rules.api.rewrites import REWRITES, Edits, Rewrite, is_in_string
from torchlint.rules.context import Context
from torchlint.source.file import SourceFile
from torchlint.source.suppression import Suppressions


def fixes(
    context: Context, references: list[Reference], table: dict[str, OldName]
) -> Iterator[tuple[list[Reference], Fix | None]]:
    """References that have one origin, in groups that each take one decision, with its fix."""
    origin, source = references[0].origin, context.module.source
    unsafe = {use.name for use in references if not _is_safe(context, use, table)}
    imported = table.get(meaning(origin))
    if imported and imported.rewrite == "name" and not _is_renamed(origin, imported):
        edits = move_import(source, origin, imported.replacement)
        yield references, make_fix(f"use `{imported.replacement}`", *edits, safe=not unsafe)
        return
    rewrites = [Rewrite(context, use) for use in references if use.node is not origin]
    made = {each.reference: _edits(each, table[each.reference.name]) for each in rewrites}

    def fix(uses: list[Reference], *more: Edit | None, cleanup: Edit | None = None) -> Fix | None:
        title = f"use `{table[uses[0].name].replacement}`"
        edits = [edit for use in uses for edit in made.get(use, ())]
        safe = unsafe.isdisjoint(use.name for use in uses)
        return make_fix(title, *edits, *more, safe=safe, cleanup=(cleanup,) if cleanup else ())

    # The fix of one finding must not rewrite another that is suppressed.
    commented = _commented_lines(source)
    alone = {
        use
        for use in references
        if source.position(use.node.start)[0] in commented or None in made.get(use, ())
    }
    together = [use for use in made if use not in alone]
    is_freed = not alone and _frees_import(context, origin, rewrites)
    removal = remove_import(source, origin) if is_freed else None
    gone = [use for use in references if use.node is origin and table[use.name].status == "removed"]
    if gone and (origin.member or origin.aliased):
        yield references, fix(together, removal) if together else None
    elif imported:
        # The import itself works and does not warn.
        yield from [(together, fix(together, cleanup=removal))] if together else ()
        yield from (([use], fix([use])) for use in made if use in alone)
    else:
        yield from (([use], None) for use in gone)
        # Each use could carry the others, but the findings would then grow quadratically.
        for use in made:
            is_leader = removal and use is together[0]
            yield [use], fix(together, cleanup=removal) if is_leader else fix([use])


@lru_cache(maxsize=1)
def _commented_lines(source: SourceFile) -> set[int | None]:
    return {directive.line for directive in Suppressions(source).directives}


def _is_renamed(origin: nodes.Import, old: OldName) -> bool:
    """Whether the variable would keep a name that is out of date, and can be done without."""
    is_same = old.replacement.endswith(f".{origin.name}")
    return not is_same and not origin.aliased and old.status != "removed"


def _is_safe(context: Context, reference: Reference, table: dict[str, OldName]) -> bool:
    old = table[reference.name]
    if old.status in ("deprecated", "superseded") or old.name.rpartition(".")[2][0].isupper():
        # The new one is another object, which a test, a table or a mock in any file can tell.
        names = [other.name for other in table.values() if other.replacement == old.replacement]
        if context.surroundings.files_using(*names, kinds=("test", "read", "subclass")):
            return False
    torch = context.environment.releases()
    # With no release declared, a removed name is taken to be broken, as it is today.
    is_broken = old.status == "removed" and not torch.is_declared
    return not old.available or torch.surely_from(old.available) or is_broken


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
    parents = context.references.imports
    if type(parents[origin]) is not nodes.Module:
        return origin
    imports = (node for node, parent in parents.items() if type(parent) is nodes.Module)
    return next((node for node in imports if node.module.partition(".")[0] in PACKAGES), origin)


def _frees_import(context: Context, origin: nodes.Import, rewrites: list[Rewrite]) -> bool:
    """Whether these uses are all that the file has the import for."""
    source = context.module.source
    return (
        not any(origin.name in rewrite.variables for rewrite in rewrites)
        and isinstance(context.references.imports[origin], nodes.Module | nodes.Function)
        and os.path.basename(source.path) != "__init__.py"
        and is_read_exactly(source, origin.name, len(rewrites))
    )
