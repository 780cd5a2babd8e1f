"""Building a finding's fix, and deciding whether it is safe.

A fix is unsafe unless its rule claims that it keeps the meaning, and each of `_CONDITIONS` holds.
The engine adds what needs the other findings, and checks the result (`engine/fixing.py`).
"""

import re
from collections.abc import Iterable

from torchlint.analysis.model.places import Place
from torchlint.analysis.query.assignments import assignments
from torchlint.core.diagnostics import Fix
from torchlint.fixes.proposals import Alternatives, Proposal
from torchlint.ir.nodes import last_name
from torchlint.knowledge import operands
from torchlint.rules.context import Context, Finding
from torchlint.rules.safety.layer_changes import LayerChanges
from torchlint.rules.safety.regions import regions_of
from torchlint.rules.safety.sure_tensors import SureTensors

_TENSORS_MEMBER = re.compile(r"\.(?:clone|cpu|detach|device)\b")
_ATTRIBUTE = re.compile(r"\.(\w+)")
_VARIABLE = re.compile(r"(?<![\w.])\w+")
_WORD = re.compile(r"\w+")


def settle(context: Context, finding: Finding) -> tuple[str, Fix | None]:
    """The finding's message and its fix, as they are reported."""
    offer, message = finding.fix, finding.message
    if not isinstance(offer, Alternatives):
        return message, _choose(context, finding, [offer() if callable(offer) else offer])[0]
    fix, preferred = _choose(context, finding, offer.build())
    advice = fix.title if fix else offer.advice
    if preferred and preferred.caveat:
        advice += f", or {preferred.title} {preferred.caveat}"
    return f"{message}; {advice}", fix


def _choose(
    context: Context, finding: Finding, offered: Iterable[Fix | None]
) -> tuple[Fix | None, Proposal | None]:
    """The fix, and the unsafe one that most people would prefer to it."""
    first = None
    for fix in offered:
        if isinstance(fix, Proposal):
            if fix.safe and all(holds(context, finding, fix) for holds in _CONDITIONS):
                return fix.settled(safe=True), first
            first = first or fix
    return first and first.settled(safe=False), None


def _needs_only_tensors(context: Context, finding: Finding, fix: Proposal) -> bool:
    """What it treats as a tensor is bound there, and is a tensor for every caller."""
    if fix.tensors:
        tensors = context.journal.derived(SureTensors)
        return all(
            tensors.holds(place, subject, is_imported=True)  # which needs no search for importers
            or tensors.holds(place, subject, bool(context.at(place).surroundings.importers()))
            for place, subject in fix.tensors
        )
    text = context.at(finding.node).module.source.text
    return all(
        len(_TENSORS_MEMBER.findall(edit.text))
        <= len(_TENSORS_MEMBER.findall(text[edit.start : edit.end]))
        for edit in fix.edits
    )


def _meets_no_other_tensors(context: Context, finding: Finding, fix: Proposal) -> bool:
    """A call of `numpy` shows a tensor of torch only in a project that has no other kind."""
    called = (getattr(place.node, "function", place.node) for place, _ in fix.tensors)
    if "numpy" not in map(last_name, called):
        return True
    around = context.at(finding.node).surroundings
    others = around.files_using(*operands.OTHER_TENSORS, kinds=("call",))
    return not others and not around.files_defining("numpy")


def _keeps_imports(context: Context, finding: Finding, fix: Proposal) -> bool:
    """Any code may take a name from a file, so each stays bound."""
    regions = regions_of(context.at(finding.node).module)
    replaced = {name for edit in fix.edits for name in regions.imports_in(edit.start, edit.end)}
    written = (_VARIABLE.findall(edit.text) for edit in fix.edits)
    return not replaced.difference(*written)


def _names_a_fixed_layer(context: Context, finding: Finding, fix: Proposal) -> bool:
    module = context.at(finding.node).module
    return not fix.path or not LayerChanges(module, context.project).may_change(fix.path)


def _edits_plain_code(context: Context, finding: Finding, fix: Proposal) -> bool:
    """An f-string may print its code, and a `**` argument may hold any keyword already."""
    module = context.at(finding.node).module
    regions = regions_of(module)
    return not any(
        edit.path not in ("", module.source.path)
        or regions.is_in_string(edit.start)
        or regions.is_beside_unpacking(edit.start, edit.end)
        for edit in fix.edits
    )


def _ends_no_handled_error(context: Context, finding: Finding, fix: Proposal) -> bool:
    """A program that catches the error works today, and would take another path."""
    subjects = [*(subject for subject, _ in finding.related), *(at for at, _ in fix.tensors)]
    subjects += finding.fix.raised_at if isinstance(finding.fix, Alternatives) else ()
    places = [at for subject in subjects if isinstance(subject, Place) for at in subject.stack()]
    spots = [(context.at(finding.node).module, finding.node), *((p.module, p.node) for p in places)]
    return not any(regions_of(module).is_handled(node.start) for module, node in spots)


def _escapes_unread_code(context: Context, finding: Finding, fix: Proposal) -> bool:
    """A notebook's magics and skipped cells use no attribute that it writes and the file sets."""
    module = context.at(finding.node).module
    used = set(_ATTRIBUTE.findall(module.source.unread))
    written = {word for edit in fix.edits for word in _WORD.findall(edit.text)} & used
    return not written or not any(each.name in written for each in assignments(module.ir.body))


_CONDITIONS = (
    _edits_plain_code,
    _keeps_imports,
    _ends_no_handled_error,
    _escapes_unread_code,
    _needs_only_tensors,
    _meets_no_other_tensors,
    _names_a_fixed_layer,
)
