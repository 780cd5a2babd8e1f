"""Where a file's project begins."""

import os
from collections.abc import Iterator

REPOSITORY_MARKERS = (".git", ".hg")
PACKAGING_MARKERS = ("pyproject.toml", "setup.py", "setup.cfg")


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
    return holds(folder, *REPOSITORY_MARKERS, "pyproject.toml") or (
        holds(folder, *PACKAGING_MARKERS) and not is_package(folder)
    )


def find_root(folder: str) -> str | None:
    """The nearest folder that is marked as a project, or failing that one with requirements."""
    home = os.path.expanduser("~")
    # A home folder that is a repository holds dotfiles, not one project.
    candidates = [path for path in ancestors(folder) if path not in (home, os.path.dirname(path))]
    return next(filter(is_project, candidates), None) or next(
        (path for path in candidates if holds(path, "requirements.txt", *PACKAGING_MARKERS)), None
    )


def top_package(folder: str) -> str | None:
    """The outermost of the unbroken run of packages that ends in `folder`."""
    top = None
    for path in ancestors(folder):
        if not is_package(path):
            break
        top = path
    return top
