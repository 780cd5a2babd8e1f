"""A static linter with autofix for PyTorch code."""

from typing import TYPE_CHECKING

__version__ = "0.2.0"
__all__ = [
    "ConfigurationError",
    "Diagnostic",
    "Fix",
    "FixedPaths",
    "FixedSource",
    "Location",
    "Related",
    "check_paths",
    "check_source",
    "fix_paths",
    "fix_source",
]

if TYPE_CHECKING:
    from torchlint.api import (
        ConfigurationError,
        Diagnostic,
        Fix,
        FixedPaths,
        FixedSource,
        Location,
        Related,
        check_paths,
        check_source,
        fix_paths,
        fix_source,
    )
else:
    # Every command and every start of flake8 imports this file, so the API waits until it is used.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from torchlint import api

        return getattr(api, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


def load_ipython_extension(shell: object) -> None:
    """`%load_ext torchlint` traces every cell from then on."""
    from torchlint import trace

    trace.load_ipython_extension(shell)


def unload_ipython_extension(shell: object) -> None:
    from torchlint import trace

    trace.unload_ipython_extension(shell)
