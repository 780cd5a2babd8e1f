"""Sending the findings of many analyses to the files that they lie in."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cache

from torchlint.core.diagnostics import (
    EVIDENCE,
    RUN,
    Candidate,
    Diagnostic,
    Fact,
    HeldBack,
    as_unsafe,
)
from torchlint.engine.analyses import Analysis
from torchlint.engine.facts import Facts, citing
from torchlint.engine.selection import UNCHECKED_FILES
from torchlint.project.store import digest
from torchlint.source.file import SourceFile

Spot = tuple[int | None, int, int]  # a cell, a line and a column


class Routes:
    """The findings of some analyses by file, and all the facts that those have recorded."""

    def __init__(self, analyses: Iterable[Analysis], facts: Iterable[Fact] = ()) -> None:
        self.analyses = {analysis.path: analysis for analysis in analyses}
        recorded = (
            fact for _, analysis in sorted(self.analyses.items()) for fact in analysis.facts
        )
        self._facts = Facts([*recorded, *sorted(facts)])
        self._facts_by_file: dict[str, list[Fact]] = defaultdict(list)
        for fact in self._facts.all:
            self._facts_by_file[fact.path].append(fact)
        self._real_path = cache(os.path.realpath)  # an import may lead through a link
        self._by_file: dict[str, list[tuple[str, str, Candidate]]] = defaultdict(list)
        for origin, analysis in sorted(self.analyses.items()):
            for text, found in zip(analysis.digests, analysis.candidates, strict=True):
                path = self._real_path(found.diagnostic.location.path)
                self._by_file[path].append((origin, text, found))

    def origins(self, path: str) -> set[str]:
        """The files whose entries have given a finding in this one."""
        return {origin for origin, _, _ in self._by_file.get(self._real_path(path), ())}

    def facts_about(self, path: str) -> frozenset[Fact]:
        """The facts about a file, and any others that decide its findings."""
        routed = [found for _, _, found in self._by_file.get(self._real_path(path), ())]
        answers = (
            self._facts.first(asked) for each in routed for asked in (each.needs, each.unless)
        )
        return frozenset([*self._facts_by_file.get(path, ()), *filter(None, answers)])

    def reached_from(self, origin: str) -> set[str]:
        """The other files in which the entries of this one have given a finding."""
        found = self.analyses[origin].candidates if origin in self.analyses else ()
        return {candidate.diagnostic.location.path for candidate in found} - {origin}

    def to(
        self, source: SourceFile, codes: Collection[str], is_whole: bool = True
    ) -> list[Diagnostic]:
        """The findings in a file, each once. Only those with `codes` replace others.

        While some analyses are missing, so is any finding that their facts could withdraw.
        """
        routed = self._by_file.get(self._real_path(source.path))
        if not routed:
            return []
        groups: dict[tuple[str, Spot], list[Candidate]] = defaultdict(list)
        current = digest(source.text)
        # The file's own entries go first, so that no caller changes a finding's message.
        for origin, text, found in sorted(routed, key=lambda item: item[0] != source.path):
            if text == current and self._holds(found) and (is_whole or not found.unless):
                key = found.diagnostic.code, _spot(found.diagnostic)
                groups[key].append(self._completed(found, origin))
        runs = sorted(fact for fact in self._facts_by_file.get(source.path, ()) if fact.kind == RUN)
        for (code, spot), (first, *_) in list(groups.items()):
            for replaced in first.replaces if code in codes else ():
                groups.pop((replaced, spot), None)
        # torch's warning may be all that tells of the bug that another rule finds in that call.
        reports = Counter(spot for _, spot in groups)
        return [
            _with_program(
                as_unsafe(found)
                if found.fix and found.fix.ends_warning and reports[spot] > 1
                else found,
                group,
                runs,
            )
            for (_, spot), group in groups.items()
            for found in _merged(group, source.path)
        ]

    def _holds(self, found: Candidate) -> bool:
        is_needed = not found.needs or self._facts.first(found.needs) is not None
        return is_needed and self._facts.first(found.unless) is None

    def _completed(self, found: Candidate, origin: str) -> Candidate:
        """A finding with its evidence, held back unless a fact shows that it matters."""
        done = found.diagnostic
        if EVIDENCE in done.message:
            own = Facts(self.analyses[origin].facts).first(found.needs)
            if fact := own or self._facts.first(found.needs):
                done = citing(done, fact)
        if found.hold and not self._facts.first(found.hold.unless):
            done = HeldBack(
                done.code, done.message, done.location, done.related, done.fix, hold=found.hold
            )
        return replace(found, diagnostic=done)


def _with_program(found: Diagnostic, group: list[Candidate], runs: list[Fact]) -> Diagnostic:
    """A finding with its level, and with one program that runs into it as a related place."""
    exposures = [candidate.exposure for candidate in group]
    programs = [(each.is_fault, each.program) for each in exposures if each.program]
    functions = {each.function: each.is_fault for each in exposures if each.function is not None}
    for function, is_fault in functions.items():
        programs += [(is_fault, run.related) for run in runs if function in run.traits]
    if not programs or isinstance(found, HeldBack):
        return found
    # A file's own top level is often only a demonstration.
    is_fault, program = max(
        programs, key=lambda each: (each[0], each[1][0].location.path != found.location.path)
    )
    if not all(each.program for each in exposures):
        program = program[:1]  # it was found without any configuration too
    shown = {found.location, *(other.location for other in found.related)}
    related = (*found.related, *(each for each in program if each.location not in shown))
    return replace(found, related=related, is_reached_fault=is_fault)


def _spot(found: Diagnostic) -> Spot:
    return found.location.cell, found.location.line, found.location.column


def _merged(group: list[Candidate], path: str) -> list[Diagnostic]:
    """One finding for a group, whose fix is safe only if every entry agrees."""
    found = [candidate.diagnostic for candidate in group]
    if found[0].code.startswith(UNCHECKED_FILES):
        return list(dict.fromkeys(found))  # several rules may have failed
    shown = [each for each in found if not isinstance(each, HeldBack)] or found
    first = next((each for each in shown if each.fix and each.fix.is_general), shown[0])
    first = replace(first, location=replace(first.location, path=path))
    is_general = first.fix and first.fix.is_general
    agrees = (
        each.fix and each.fix.safe and (is_general or each.fix == first.fix) for each in shown
    )
    return [first if all(agrees) else as_unsafe(first)]
