"""The query that the rules about the table of old names share."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from torchlint.analysis.query.fallbacks import is_fallback
from torchlint.analysis.query.references import Reference
from torchlint.ir import nodes
from torchlint.knowledge.api import OldName, old_names
from torchlint.rules.api.migration import fixes
from torchlint.rules.api.targets import dotted, may_have, surely_has
from torchlint.rules.context import Context, Finding


def findings(context: Context, status: str, problem: str) -> Iterator[Finding]:
    """`problem` follows the name in the message, and may have a place for the release."""
    table = old_names(status)
    by_origin = defaultdict(list)
    for reference in context.references.to(table):
        old = table[reference.name]
        if _applies(context, reference, old) and not is_fallback(context.references, reference):
            by_origin[reference.origin].append(reference)
    for references in by_origin.values():
        made = fixes(context, references, table)
        for reference in references:
            old = table[reference.name]
            release = f" in torch {dotted(old.since)}" if old.since else ""
            message = f"`{old.name}` {problem.format(release)}; {_advice(context, old)}"
            yield Finding(reference.node, message, fix=made.get(reference.node))


def _applies(context: Context, reference: Reference, old: OldName) -> bool:
    if not may_have(context, old.available):
        return False
    if old.status == "removed":
        return True
    return may_have(context, old.since) and not _is_only_named(reference)


def _is_only_named(reference: Reference) -> bool:
    """An annotation calls nothing, and `weight_norm` is also the name of a module."""
    node = reference.node
    if type(node) is nodes.Import:
        return not node.member or reference.name != f"{node.module}.{node.member}"
    if type(parent := reference.parent) is nodes.DictDisplay and node in parent.values:
        # An index of functions by their own names lists the old ones on purpose.
        key = parent.keys[parent.values.index(node)]
        return type(key) is nodes.Literal and reference.name.endswith(f".{key.value}")
    return type(parent) is nodes.Attribute or any(
        getattr(outer, "annotation", None) is inner for outer, inner in pairwise(reference.path)
    )


def _advice(context: Context, old: OldName) -> str:
    if not old.replacement:
        return old.note
    advice = f"use `{old.replacement}`"
    if old.available and not surely_has(context, old.available):
        advice += f" (torch {dotted(old.available)} and newer)"
    return f"{advice}, {old.note}" if old.note else advice
