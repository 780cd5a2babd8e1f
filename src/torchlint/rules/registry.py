"""All rules, and running them on one file."""

from contextlib import suppress

from torchlint.analysis.model.logic import Exhausted
from torchlint.core.diagnostics import Diagnostic, Related
from torchlint.core.environment import Environment
from torchlint.project.modules import LoadedModule, Project
from torchlint.rules import api, checkpointing, graphs, replicas, training, unreadable, unused_noqa
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import Rule

RULES: dict[str, Rule] = {
    rule.code: rule
    for family in (unreadable, unused_noqa, graphs, checkpointing, replicas, training, api)
    for rule in sorted(family.RULES, key=lambda rule: rule.code)
}


def check(
    module: LoadedModule, project: Project, environment: Environment, codes: frozenset[str]
) -> list[Diagnostic]:
    context = Context(module, project, environment)
    found: dict[tuple[str, int], Diagnostic] = {}
    for code, rule in RULES.items():
        if rule.check and code in codes:
            context.renew_budget()
            # A query that runs out of budget keeps what it has found.
            with suppress(Exhausted):
                for finding in rule.check(context):
                    if (code, finding.node.start) not in found:
                        found[code, finding.node.start] = _diagnostic(module, code, finding)
    return list(found.values())


def _diagnostic(module: LoadedModule, code: str, finding: Finding) -> Diagnostic:
    location = module.source.locate(finding.node.start, finding.node.end)
    related = {
        place.module.source.locate(place.node.start, place.node.end): label
        for place, label in reversed(finding.related)
        if place
    }
    others = tuple(
        Related(where, label) for where, label in reversed(related.items()) if where != location
    )
    return Diagnostic(code, finding.message, location, others, finding.fix)
