"""The project's selection and `noqa` comments, for a trace that `torchlint --run` does not lead.

The imports wait: under `--run`, the traced Python has none of the linter's dependencies.
"""

import os

from torchlint.core.diagnostics import Diagnostic


def default_codes(script: str = ".") -> tuple[str, ...]:
    from torchlint.engine.configuration import Configurations
    from torchlint.engine.tracing import codes_to_trace, settings_of_program

    return codes_to_trace(settings_of_program(Configurations(), os.path.abspath(script)))


def is_wanted(finding: Diagnostic) -> bool:
    from torchlint.engine.configuration import Configurations
    from torchlint.engine.tracing import report_of

    return bool(report_of(finding, Configurations()).diagnostics)
