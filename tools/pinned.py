"""The libraries that torchlint is measured on, each at one version."""

import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

CACHE = Path(__file__).resolve().parent.parent / ".pinned_cache"


@dataclass(frozen=True)
class Library:
    version: str
    # The part of the wheel that is unpacked.
    package: str


LIBRARIES = {
    "timm": Library("1.0.32", "timm"),
    "torchvision": Library("0.29.1", "torchvision"),
    "diffusers": Library("0.43.0", "diffusers"),
    "transformers": Library("5.27.1", "transformers"),
    "torch": Library("2.13.0", "torch/nn"),
}


def folder(name: str) -> Path:
    """A project of its own that holds the library's Python files, downloaded on first use."""
    library = LIBRARIES[name]
    destination = CACHE / f"{name}-{library.version}"
    if not destination.exists():
        CACHE.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            unpacked = Path(scratch, "unpacked")
            _unpack(_download(f"{name}=={library.version}", scratch), library.package, unpacked)
            # These stop the search for ignore files and for settings short of this checkout's.
            (unpacked / ".git").mkdir()
            (unpacked / "pyproject.toml").write_text("[tool.torchlint]\n")
            unpacked.rename(destination)
    return destination


def _download(requirement: str, into: str) -> Path:
    options = ["--quiet", "--disable-pip-version-check", "--no-deps", "--only-binary", ":all:"]
    command = [sys.executable, "-m", "pip", "download", *options, "--dest", into, requirement]
    subprocess.run(command, check=True)
    return next(Path(into).glob("*.whl"))


def _unpack(wheel: Path, package: str, into: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        for name in archive.namelist():
            if name.startswith(f"{package}/") and name.endswith(".py"):
                archive.extract(name, into)
