"""All rules, and running them on what the entries of one file have recorded."""

import importlib
import pkgutil
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from torchlint import rules
from torchlint.analysis.model.places import Place
from torchlint.core.diagnostics import Candidate, Diagnostic, Fact, Related
from torchlint.core.environment import Environment
from torchlint.project.modules import LoadedModule, Project
from torchlint.rules import cut_off, exposure, installed, unreadable
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import Rule
from torchlint.rules.safety import conditions
from torchlint.source.errors import Cause, describe_bug


def _discover() -> Iterator[Rule]:
    """The rules that the modules of this package define."""
    yield from unreadable.RULES
    for module in pkgutil.walk_packages(rules.__path__, f"{rules.__name__}."):
        defined = vars(importlib.import_module(module.name)).values()
        yield from (value for value in defined if isinstance(value, Rule))


RULES = {rule.code: rule for rule in sorted(_discover(), key=lambda rule: rule.code)}

# A finding's code, its file and its offset there.
Key = tuple[str, LoadedModule, int]


class Outcome(NamedTuple):
    candidates: list[Candidate]
    facts: tuple[Fact, ...]


def check(
    module: LoadedModule,
    project: Project,
    environment: Environment,
    codes: frozenset[str],
    only: frozenset[str] | None = None,
) -> Outcome:
    """What the rules with these codes find, and always the places that were cut off."""
    context = Context(module, project, environment, only)
    found: dict[Key, list[Candidate]] = {}
    if cut_off.check.code in codes:
        context.analyse()
    selected = [rule for code, rule in RULES.items() if code in codes and rule is not cut_off.check]
    recorded: list[Fact] = []
    failures = _run(context, selected, found, recorded)
    if environment.site_folders and (deeper := [r for r in selected if installed.may_gain(r.code)]):
        with installed.second_look(context) as second:
            failures += _run(second, deeper, found, []) if second else ()
    candidates = [candidate for group in found.values() for candidate in group]
    unchecked = map(Candidate, dict.fromkeys(failures))
    return Outcome([*candidates, *unchecked], tuple(dict.fromkeys(recorded)))


def _run(
    context: Context, selected: list[Rule], found: dict[Key, list[Candidate]], recorded: list[Fact]
) -> list[Diagnostic]:
    """Run rules, adding to `found` and `recorded`. Gives a report for each that failed."""
    failures, recorders = [], {rule.records for rule in selected}
    main = exposure.start_of(context.module)
    program = exposure.Program(context.journal, context.module, main) if main else None
    recorded += program.reaches() if program else ()
    for rule in [*selected, cut_off.check]:
        try:
            for finding in context.within_budget(rule.check) if rule.check else ():
                key = rule.code, context.at(finding.node).module, finding.node.start
                group = found.setdefault(key, [])
                terms = tuple(finding.needs), tuple(finding.unless), finding.hold
                alike = [c for c in group if (c.needs, c.unless, c.hold) in (terms, ((), (), None))]
                exposed = exposure.of(context, program, rule, finding)
                if not alike or (exposed.is_error and not any(c.exposure.is_error for c in alike)):
                    diagnostic = (
                        alike[0].diagnostic if alike else _diagnostic(context, rule, finding)
                    )
                    group.append(Candidate(diagnostic, rule.replaces, *terms, exposed))
            if rule.records and rule.records in recorders:
                recorders.remove(rule.records)
                recorded += context.within_budget(rule.records)
        except (RecursionError, MemoryError):
            raise
        except Exception as error:
            if context.analysis_failed:
                raise
            message = f"not checked by {rule.code}: {describe_bug(error)}"
            start = context.module.source.locate(0, 0)
            failures.append(Diagnostic(Cause.INTERNAL.value, message, start))
    return failures


def _diagnostic(context: Context, rule: Rule, finding: Finding) -> Diagnostic:
    file, location = context.at(finding.node), context.locate(finding.node)
    listed = list(finding.related)
    if file is not context:
        calls = (s.last_in(context.module) for s, _ in listed if isinstance(s, Place))
        listed.append((next(filter(None, calls), None), "called from here"))
    related = {context.locate(subject): label for subject, label in reversed(listed) if subject}
    others = tuple(
        Related(where, context.shortened(label, file.module))
        for where, label in reversed(related.items())
        if where != location
    )
    message, fix = conditions.settle(context, finding)
    if fix and any(edit.path not in ("", location.path) for edit in fix.edits):
        fix = None  # its title still says what to change in the other file
    fix = fix and replace(fix, title=context.shortened(fix.title, file.module))
    return Diagnostic(rule.code, context.shortened(message, file.module), location, others, fix)
