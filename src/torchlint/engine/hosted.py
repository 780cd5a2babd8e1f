"""Checking a file that another program chose, such as flake8 or an editor."""

from torchlint.core.diagnostics import Diagnostic, Location
from torchlint.core.settings import ConfigurationError
from torchlint.engine.configuration import Configurations
from torchlint.engine.discovery import is_excluded
from torchlint.engine.reports import Target
from torchlint.engine.texts import as_bytes

MISCONFIGURED = "TL000"


def hosted_target(path: str, text: str | None, configurations: Configurations) -> Target | None:
    """A host's file as a target. None if `exclude` covers it, which the host cannot know."""
    if is_excluded(path, configurations):
        return None
    return Target(path, configurations.settings(path), None if text is None else as_bytes(text))


def misconfigured(path: str, error: ConfigurationError) -> Diagnostic:
    """The host cannot be stopped as the command is, and the file must not pass for clean."""
    return Diagnostic(MISCONFIGURED, f"not checked: {error}", Location(path, 1, 1, 1, 1))
