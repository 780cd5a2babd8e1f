"""The query that the rules about the table of old names share."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from torchlint.analysis.query.fallbacks import plain_references
from torchlint.analysis.query.references import Reference
from torchlint.core.diagnostics import ALSO_HERE, Fix
from torchlint.core.environment import Environment, Releases
from torchlint.ir import nodes
from torchlint.knowledge.api import GONE_AS_FUNCTIONS, OldName, first_torch, old_names
from torchlint.rules.api.migration import fixes
from torchlint.rules.api.targets import dotted
from torchlint.rules.context import Context, Finding

# What follows the name in a message, with a place for the release.
PROBLEMS = {
    "removed": "was removed{}, so this raises from that release on",
    "deprecated": "was deprecated{}, so it warns and may be removed",
    "superseded": "was deprecated{} and may be removed, though it does not warn",
    "private": "is not public, so any release may move it",
}


def findings(context: Context, status: str) -> Iterator[Finding]:
    table = _table(context.environment, status)
    by_origin = defaultdict(list)
    undecided: defaultdict[str, list[Reference]] = defaultdict(list)
    for reference in plain_references(context.references, context.project, table):
        if not _is_use(reference, table[reference.name]):
            continue
        if not reference.is_reexported:
            by_origin[reference.origin].append(reference)
        elif type(reference.node) is nodes.Attribute:
            # A name that the other module imports is reported there, and no fix can rewrite these.
            undecided[reference.name].append(reference)
    for references in by_origin.values():
        for group, fix in fixes(context, references, table):
            if fix or status == "removed":
                yield _finding(context, group, table, fix)
            else:
                undecided[group[0].name] += group
    # Working code that no fix can rewrite takes one decision, however often it uses the name.
    for uses in undecided.values():
        yield _finding(context, uses, table, None)


def _finding(
    context: Context, group: list[Reference], table: dict[str, OldName], fix: Fix | None
) -> Finding:
    first, *others = sorted(group, key=lambda reference: reference.node.start)
    related = [(other.node, ALSO_HERE) for other in others]
    return Finding(first.node, _message(context, table[first.name]), related, fix)


def _table(environment: Environment, status: str) -> dict[str, OldName]:
    """The names that have this status for the project's releases, and that it can act on."""
    torch = environment.releases()
    current = (_as_removed(old) if _is_gone(torch, old) else old for old in old_names())
    return {old.name: old for old in current if old.status == status and _applies(environment, old)}


def _is_gone(torch: Releases, old: OldName) -> bool:
    """Whether a deprecated name is missing from a release that the project asks for."""
    if old.removed is None or not torch.is_declared:
        return False
    return torch.surely_from(old.removed) if torch.is_setting else torch.may_be_from(old.removed)


def _as_removed(old: OldName) -> OldName:
    return replace(old, status="removed", since=old.removed, removed=None)


def _applies(environment: Environment, old: OldName) -> bool:
    torch = environment.releases()
    if old.package == "torchvision" and old.since:
        is_allowed = environment.releases(old.package).may_be_from(old.since)
        return is_allowed and torch.may_be_from(first_torch(old.since))
    if old.restored and old.since:
        return torch.surely_from(old.since) and not torch.surely_from(old.restored)
    if old.status == "removed" and old.since:
        lacks_replacement = old.available and torch.declared_before(old.available)
        return torch.may_be_from(old.since) and not (torch.is_setting and lacks_replacement)
    is_before = torch.declared_before if old.removed else torch.is_used_before
    return not any(is_before(release) for release in (old.available, old.since) if release)


def _is_use(reference: Reference, old: OldName) -> bool:
    if old.name in GONE_AS_FUNCTIONS:
        return reference.call is not None
    return old.status == "removed" or not _is_only_named(reference)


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


def _message(context: Context, old: OldName) -> str:
    release = f" in {old.package} {dotted(old.since)}" if old.since else ""
    problem = PROBLEMS[old.status].format(release)
    if old.removed:
        problem = f"was deprecated{release}, so it warns, and raises from {dotted(old.removed)} on"
    if old.restored:
        problem = f"was deprecated{release}, so it warns, though {dotted(old.restored)} does not"
    return f"`{old.name}` {problem}; {_advice(context, old)}"


def _advice(context: Context, old: OldName) -> str:
    if not old.replacement:
        return old.note
    advice = f"use `{old.replacement}`"
    if old.available and not context.environment.releases().surely_from(old.available):
        advice += f" (torch {dotted(old.available)} and newer)"
    return f"{advice}, {old.note}" if old.note else advice
