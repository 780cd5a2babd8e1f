"""The linters that torchlint is compared with, each in an environment of its own."""

import subprocess
import venv
from pathlib import Path

from tools.pinned import CACHE

VERSIONS = {"flake8": "7.5.0", "torchfix": "0.7.0", "torch-preflight": "0.5.0"}


def executable(name: str) -> Path:
    """The peer's command, installed on first use."""
    environment = CACHE / "peers" / f"{name}-{VERSIONS[name]}"
    command = environment / "bin" / name
    if not command.exists():
        venv.create(environment, clear=True, symlinks=True, with_pip=True)
        pip = [str(command.with_name("python")), "-m", "pip", "--disable-pip-version-check"]
        subprocess.run([*pip, "install", "--quiet", f"{name}=={VERSIONS[name]}"], check=True)
    return command
