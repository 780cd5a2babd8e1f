"""The language server."""

import os
from typing import NoReturn

from torchlint.core.settings import Options


def serve(overrides: Options | None = None, config: str | None = None) -> NoReturn:
    """Speak the Language Server Protocol on standard input and output, and end the process."""
    # pygls takes longer to import than most checks take to run.
    from torchlint.server.protocol import create_server

    create_server(overrides, config).start_io()
    # A normal exit would wait for a check that is under way, which writes nothing.
    os._exit(0)
