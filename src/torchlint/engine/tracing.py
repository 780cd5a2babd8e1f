"""Settings and `noqa` comments, applied to the tracer and its findings."""

import linecache
import os

from torchlint.core.diagnostics import Diagnostic
from torchlint.core.settings import Settings
from torchlint.engine.configuration import Configurations
from torchlint.engine.reports import Report, Target
from torchlint.source.file import SourceFile
from torchlint.source.suppression import Suppressions


def settings_of_program(configurations: Configurations, program: str) -> Settings:
    """The settings of a program's folder. What its file ignores may be found in others."""
    folder = program if os.path.isdir(program) else os.path.dirname(program)
    return configurations.settings(os.path.join(folder, "-"))


def report_of(finding: Diagnostic, configurations: Configurations) -> Report:
    """A traced finding's report, which is empty if it is deselected or silenced."""
    path = finding.location.path
    target = Target(path, configurations.settings(os.path.abspath(path)))
    # This knows a notebook's cells too.
    text = "".join(linecache.getlines(path))
    is_readable = 0 < finding.location.line <= text.count("\n")
    left = Suppressions(SourceFile(path, text)).remainder(finding) if is_readable else finding
    return Report(target, (left,) if left and left.code in target.settings.codes else ())
