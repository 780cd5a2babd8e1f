"""Checking and fixing one file in memory. Nothing here writes."""

from dataclasses import replace
from functools import cache, partial

from torchlint.core.diagnostics import Diagnostic, HeldBack, SilencedByFile
from torchlint.core.settings import Settings
from torchlint.engine.findings import Findings, NotCached
from torchlint.engine.fixing import broken_cells, fix_file
from torchlint.engine.holding import shown
from torchlint.engine.reports import (
    Report,
    Target,
    Unsaved,
    fingerprint,
    is_applicable,
    reading_order,
)
from torchlint.engine.selection import CUT_OFF, UNUSED_NOQA
from torchlint.engine.stack import on_deep_stack
from torchlint.project.environments import Environments
from torchlint.project.modules import Project
from torchlint.rules.codes import defaults
from torchlint.source.decoding import check_size, decode, limits_on_disk, read_bytes
from torchlint.source.errors import Cause, SourceError, describe_bug
from torchlint.source.file import SourceFile
from torchlint.source.garbage import collect_young_objects, collection_paused
from torchlint.source.suppression import Suppressions


class Checker:
    """Checks files one at a time, and keeps the modules that they import for the next."""

    def __init__(self, findings: Findings | None = None, unsaved: Unsaved | None = None) -> None:
        self._findings = findings or Findings()
        self._project = cache(partial(Project, store=self._findings.store, buffers=unsaved))
        self._environments = Environments(self._findings.store)

    def check(self, target: Target, fix: bool = False, keep: bool = True) -> Report:
        """The file's findings, after its fixes if `fix`. Any failure is a TL0xx finding.

        `keep` is whether a later file is likely to import it.
        """
        # The analysis keeps what it makes until its file is done, so collect only between files.
        collect_young_objects()
        with collection_paused():
            return on_deep_stack(lambda: self._check(target, fix, keep))

    def _check(self, target: Target, fix: bool, keep: bool) -> Report:
        settings = target.settings
        project = self._project(settings.limits)
        project.begin_file()
        data, source = b"", SourceFile(target.path, "")
        diagnostics: list[Diagnostic] = []
        change = None
        was_rewritten = False
        try:
            data = _content(target)
            source = decode(target.path, data)
            # Of a notebook, only this part counts.
            check_size(len(source.text), settings.limits)
            found = self._find(source, settings)
            diagnostics = _reportable(found, source, settings)
            if fix and any(is_applicable(diagnostic, settings) for diagnostic in diagnostics):
                was_rewritten = True
                find = partial(self._find, settings=settings)
                reportable = partial(_reportable, settings=settings)
                diagnostics, change = fix_file(data, source, found, settings, find, reportable)
        except (KeyboardInterrupt, SystemExit, NotCached):
            raise
        except BaseException as error:  # A panic in LibCST's parser is not an Exception.
            failure = _placed(_as_source_error(error), source)
            diagnostics = _reportable([*diagnostics, failure], source, settings)
        if target.content is not None or was_rewritten:
            # Importers must see what is on disk, not the text that was last loaded here.
            project.forget(target.path)
        elif not keep:
            project.release(target.path)
        checked = fingerprint(data) if diagnostics else b""
        held_back = tuple(d.code for d in diagnostics if type(d) is HeldBack and d.code != CUT_OFF)
        cut_offs = sum(diagnostic.code == CUT_OFF for diagnostic in diagnostics)
        consulted = frozenset(project.consulted)
        report = Report(target, shown(diagnostics), change, consulted, checked, held_back, cut_offs)
        return replace(report, silenced=sum(type(d) is SilencedByFile for d in diagnostics))

    def _find(self, source: SourceFile, settings: Settings) -> list[Diagnostic]:
        """Silenced findings included."""
        project = self._project(settings.limits)
        environment = self._environments.of(source, settings.target_torch, settings.python)
        environment = replace(
            environment,
            is_proven_replicated=settings.uses_data_parallel,
            may_be_held_back=() if settings.uses_data_parallel else settings.may_be_held_back,
        )
        found = self._findings.of(source, project, environment, settings.codes)
        # A skipped cell may hold what a comment is there for.
        if UNUSED_NOQA in settings.codes and not broken_cells(found):
            from torchlint.rules import unused_noqa

            found = [*found, *unused_noqa.find(source, found, set(defaults()) - settings.codes)]
        return found


def _content(target: Target) -> bytes:
    if target.content is None:
        return read_bytes(target.path, target.settings.limits)
    check_size(len(target.content), limits_on_disk(target.path, target.settings.limits))
    return target.content


def _reportable(
    diagnostics: list[Diagnostic], source: SourceFile, settings: Settings
) -> list[Diagnostic]:
    selected = [diagnostic for diagnostic in diagnostics if diagnostic.code in settings.codes]
    if CUT_OFF not in settings.codes:
        cut_offs = (diagnostic for diagnostic in diagnostics if diagnostic.code == CUT_OFF)
        selected += [HeldBack(d.code, d.message, d.location) for d in cut_offs]
    if selected and not settings.ignore_noqa:
        selected = list(Suppressions(source).apply(selected))
    return sorted((_if_editable(found, source) for found in selected), key=reading_order)


def _if_editable(diagnostic: Diagnostic, source: SourceFile) -> Diagnostic:
    """Without its fix, if that would cross a notebook's cells or rewrite a magic."""
    if diagnostic.fix is None:
        return diagnostic
    edits = source.fitted(diagnostic.fix.edits)
    fix = replace(diagnostic.fix, edits=edits) if all(map(source.can_edit, edits)) else None
    return replace(diagnostic, fix=fix)


def _placed(error: SourceError, source: SourceFile) -> Diagnostic:
    diagnostic = error.diagnostic(source.path)
    if error.cause is not Cause.SYNTAX:
        return diagnostic
    # The parser counts the lines of the program, which in a notebook are not those of a cell.
    offset = source.offset(error.line, error.column)
    return replace(diagnostic, location=source.locate(offset, offset))


def _as_source_error(error: BaseException) -> SourceError:
    if isinstance(error, SourceError):
        return error
    if isinstance(error, RecursionError):
        return SourceError(Cause.TOO_DEEP, "not checked: it nests too deeply to be analysed")
    if isinstance(error, MemoryError):
        return SourceError(Cause.TOO_LARGE, "not checked: out of memory")
    return SourceError(Cause.INTERNAL, f"not checked: {describe_bug(error)}")
