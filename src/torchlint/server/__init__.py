"""The language server."""

from torchlint.core.settings import Options


def serve(overrides: Options | None = None, config: str | None = None) -> None:
    """Speak the Language Server Protocol on standard input and output until the editor leaves."""
    # pygls takes longer to import than most checks take to run.
    from torchlint.server.protocol import create_server

    create_server(overrides, config).start_io()
