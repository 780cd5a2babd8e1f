"""All rules, and running them on one file."""

from torchlint.analysis.model.places import Place
from torchlint.analysis.query.saved_files.sites import Site
from torchlint.core.diagnostics import Diagnostic, HeldBack, Location, Related
from torchlint.core.environment import Environment
from torchlint.ir import nodes
from torchlint.project.modules import LoadedModule, Project
from torchlint.rules import (
    api,
    checkpointing,
    cut_off,
    distributed,
    graphs,
    installed,
    placement,
    replicas,
    safety,
    saved_files,
    training,
    unreadable,
    unused_noqa,
)
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import Rule
from torchlint.source.errors import Cause, describe_bug

RULES: dict[str, Rule] = {
    rule.code: rule
    for family in (
        unreadable,
        unused_noqa,
        cut_off,
        graphs,
        checkpointing,
        replicas,
        training,
        api,
        distributed,
        placement,
        saved_files,
    )
    for rule in sorted(family.RULES, key=lambda rule: rule.code)
}


def check(
    module: LoadedModule, project: Project, environment: Environment, codes: frozenset[str]
) -> list[Diagnostic]:
    """What the rules with these codes find, and always the places that were cut off."""
    context = Context(module, project, environment)
    found: dict[tuple[str, int], Diagnostic] = {}
    if cut_off.check.code in codes:
        context.analyse()
    selected = [rule for code, rule in RULES.items() if code in codes and rule is not cut_off.check]
    failures = _run(context, selected, found)
    if environment.site_folders and (deeper := [r for r in selected if installed.may_gain(r.code)]):
        with installed.second_look(context) as second:
            failures += _run(second, deeper, found) if second else ()
    for code, start in list(found):
        for replaced in RULES[code].replaces:
            found.pop((replaced, start), None)
    return [*found.values(), *dict.fromkeys(failures)]


def _run(
    context: Context, selected: list[Rule], found: dict[tuple[str, int], Diagnostic]
) -> list[Diagnostic]:
    """Adds to `found`, and gives a report for each rule that failed."""
    module, failures = context.module, []
    for rule in [*selected, cut_off.check]:
        try:
            for finding in rule.check(context) if rule.check else ():
                if (rule.code, finding.node.start) not in found:
                    found[rule.code, finding.node.start] = _diagnostic(context, rule.code, finding)
        except (RecursionError, MemoryError):
            raise
        except Exception as error:
            if context.analysis_failed:
                raise
            message = f"not checked by {rule.code}: {describe_bug(error)}"
            failures.append(Diagnostic(Cause.INTERNAL.value, message, module.source.locate(0, 0)))
    return failures


def _diagnostic(context: Context, code: str, finding: Finding) -> Diagnostic:
    module = context.module

    def locate(subject: Place | Site | nodes.Node) -> Location:
        holder, node = (
            (module, subject) if isinstance(subject, nodes.Node) else (subject.module, subject.node)
        )
        return holder.source.locate(node.start, node.end)

    if finding.is_held_back:
        return HeldBack(code, finding.message, locate(finding.node))
    places = (subject for subject, _ in finding.related if isinstance(subject, Place))
    caller = next(filter(None, (place.caller_elsewhere() for place in places)), None)
    location, listed = locate(finding.node), [*finding.related, (caller, "called from here")]
    related = {locate(subject): label for subject, label in reversed(listed) if subject}
    others = tuple(
        Related(where, label) for where, label in reversed(related.items()) if where != location
    )
    message, fix = safety.settle(context, finding)
    return Diagnostic(code, message, location, others, fix)
