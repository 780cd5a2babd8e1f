"""`python -m torchlint`."""

import os
import sys

if __name__ == "__main__":
    # `-m` puts the working folder on the path, where a checked click.py would be imported and run.
    if sys.path[0] == os.getcwd():
        del sys.path[0]

    from torchlint.cli import main

    main(prog_name="torchlint")
