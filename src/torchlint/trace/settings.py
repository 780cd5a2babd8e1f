"""The project's selection and `noqa` comments, for a trace that `torchlint --run` does not lead.

The imports wait: under `--run`, the traced Python has none of the linter's dependencies.
"""

import os

from torchlint.core.diagnostics import Diagnostic
from torchlint.core.settings import Settings

# A parameter without a gradient is a fault only under a wrapper that the run may not have.
ONLY_BY_CODE = "TL601"


def codes_to_trace(settings: Settings) -> tuple[str, ...]:
    return tuple(sorted(settings.codes - {ONLY_BY_CODE}.difference(settings.selectors)))


def default_codes(script: str = ".") -> tuple[str, ...]:
    from torchlint.engine.configuration import Configurations
    from torchlint.engine.tracing import settings_of_program

    return codes_to_trace(settings_of_program(Configurations(), os.path.abspath(script)))


def is_wanted(finding: Diagnostic) -> bool:
    from torchlint.engine.configuration import Configurations
    from torchlint.engine.tracing import report_of

    return bool(report_of(finding, Configurations()).diagnostics)
