"""The `torchlint` command."""

from torchlint.cli.command import main

__all__ = ["main"]
