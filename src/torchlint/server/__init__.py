"""The language server."""

import gc
import os
from typing import NoReturn

from torchlint.server.checks import Setup
from torchlint.source.garbage import MOST_YOUNG_OBJECTS

__all__ = ["Setup", "serve"]


def serve(setup: Setup) -> NoReturn:
    """Speak the Language Server Protocol on standard input and output, and end the process."""
    # pygls takes longer to import than most checks take to run.
    from torchlint.server.protocol import create_server

    # Or the collector would go over all that a check has made before its findings are shown.
    gc.set_threshold(MOST_YOUNG_OBJECTS)
    create_server(setup).start_io()
    # A normal exit would wait for a check that is under way.
    os._exit(0)
