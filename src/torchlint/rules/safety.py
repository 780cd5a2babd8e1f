"""Building a finding's fix, and deciding whether it is safe."""

from torchlint.core.diagnostics import Fix
from torchlint.rules.context import Context, Finding


def settle(context: Context, finding: Finding) -> tuple[str, Fix | None]:
    """The finding's message and its fix, as they are reported."""
    fix = finding.fix() if callable(finding.fix) else finding.fix
    return finding.message, fix
