"""Where a file's project begins, and what its folders hold."""

import codecs
import glob
import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

REPOSITORY_MARKERS = (".git", ".hg")
PACKAGING_MARKERS = ("pyproject.toml", "setup.py", "setup.cfg")
_DEEPEST_MATCH, _MOST_MATCHES = 5, 2000
REQUIREMENT_MARKERS = ("requirements.txt", "pylock.toml")
_TEST_FILE = re.compile(r"test_.*|.*_test|conftest")
_TEST_FOLDERS = frozenset({"test", "tests"})


def ancestors(folder: str) -> Iterator[str]:
    """`folder` and every folder above it, nearest first."""
    yield folder
    while (parent := os.path.dirname(folder)) != folder:
        yield (folder := parent)


def holds(folder: str, *names: str) -> bool:
    return any(os.path.exists(os.path.join(folder, name)) for name in names)


def is_package(folder: str) -> bool:
    return os.path.isfile(os.path.join(folder, "__init__.py"))


def is_project(folder: str) -> bool:
    # A setup.py inside a package builds one extension of a larger project.
    return holds(folder, *REPOSITORY_MARKERS, "pyproject.toml", "pixi.toml") or (
        holds(folder, *PACKAGING_MARKERS) and not is_package(folder)
    )


def is_test(path: str) -> bool:
    folder, name = os.path.split(os.path.splitext(path)[0])
    inner = map(os.path.basename, project_folders(folder)[:-1])
    return bool(_TEST_FILE.fullmatch(name)) or not _TEST_FOLDERS.isdisjoint(inner)


def find_root(folder: str) -> str | None:
    """The nearest folder that is marked as a project, or failing that one with requirements."""
    home = os.path.expanduser("~")
    # A home folder that is a repository holds dotfiles, not one project.
    candidates = [path for path in ancestors(folder) if path not in (home, os.path.dirname(path))]
    return next(filter(is_project, candidates), None) or next(
        (path for path in candidates if holds(path, *REQUIREMENT_MARKERS, *PACKAGING_MARKERS)), None
    )


def top_package(folder: str) -> str | None:
    """The outermost of the unbroken run of packages that ends in `folder`."""
    top = None
    for path in ancestors(folder):
        if not is_package(path):
            break
        top = path
    return top


def project_folders(folder: str) -> list[str]:
    """`folder` and those above it in its project. An unmarked project ends above its packages."""
    package = top_package(folder)
    last = find_root(folder) or (os.path.dirname(package) if package else folder)
    return [path for path in ancestors(folder) if len(path) >= len(last)]


def read_text(path: str) -> str:
    """A best effort at a file that is only searched: empty if it is absent or unreadable."""
    try:
        data = Path(path).read_bytes() if os.path.isfile(path) else b""
    except OSError:
        return ""
    # PowerShell redirects `pip freeze` as UTF-16.
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_wide else "utf-8-sig", "replace")


def list_folder(folder: str) -> list[str]:
    """The paths directly in `folder`: none if it is absent or unreadable."""
    try:
        return [os.path.join(folder, name) for name in sorted(os.listdir(folder))]
    except OSError:
        return []


def files_matching(pattern: str) -> list[str]:
    """A final `**` goes only a few folders down, since links may form a cycle."""
    stem, levels = (pattern[:-1], _DEEPEST_MATCH) if pattern.endswith("**") else (pattern, 1)
    patterns = (os.path.join(stem, *["*"] * level) for level in range(levels))
    found = (path for each in patterns for path in sorted(glob.iglob(each)))
    return [] if "\0" in pattern else list(islice(filter(os.path.isfile, found), _MOST_MATCHES))


def module_name(path: str) -> str:
    """The last part of the name by which the file is imported."""
    folder, name = os.path.split(os.path.splitext(path)[0])
    return os.path.basename(folder) if name == "__init__" else name
