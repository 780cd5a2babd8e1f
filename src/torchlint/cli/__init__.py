"""The `torchlint` command."""

try:
    from torchlint.cli.command import main
except KeyboardInterrupt:
    # Imports are most of a short run, and the command is not there yet to answer Ctrl-C.
    raise SystemExit(130) from None

__all__ = ["main"]
