"""The Python files under a folder, without those that git ignores or that a tool installed."""

import os
from collections.abc import Callable, Iterator

from torchlint.project.layout import REPOSITORY_MARKERS, ancestors, find_root, holds, read_text
from torchlint.project.patterns import Patterns

# Not `build` or `dist`: PyTorch projects keep model builders and distributed code under those.
SKIPPED_FOLDERS = frozenset(
    {".direnv", ".eggs", ".git", ".hg", ".ipynb_checkpoints", ".mypy_cache", ".nox", ".pixi"}
    | {".pytest_cache", ".ruff_cache", ".svn", ".tox", ".venv", "__pycache__", "__pypackages__"}
    | {"node_modules", "site-packages", "venv", ".torchlint_cache"}
)
ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")


def python_files(
    top: str,
    is_excluded: Callable[[str, bool], bool] = lambda path, is_folder: False,
    suffixes: tuple[str, ...] = (".py",),
) -> Iterator[str]:
    """Links to folders are not followed. A folder that cannot be listed is yielded itself."""
    pending = [(top, [patterns.sparing(top) for patterns in _inherited_ignores(top)])]
    while pending:
        folder, ignores = pending.pop()
        try:
            with os.scandir(folder) as listing:
                entries = list(listing)
        except OSError:
            yield folder
            continue
        if any(entry.name in (".gitignore", ".git") for entry in entries):
            ignores = _own_ignores(folder) + ([] if holds(folder, ".git") else ignores)
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            if not _is_candidate(entry, is_folder, suffixes):
                continue
            if _is_ignored(entry.path, is_folder, ignores) or is_excluded(entry.path, is_folder):
                continue
            if is_folder:
                pending.append((entry.path, ignores))
            else:
                yield entry.path


def _is_candidate(entry: os.DirEntry[str], is_folder: bool, suffixes: tuple[str, ...]) -> bool:
    if is_folder:
        return entry.name not in SKIPPED_FOLDERS and not holds(entry.path, *ENVIRONMENT_MARKERS)
    return entry.name.endswith(suffixes) and os.path.isfile(entry.path)


def _is_ignored(path: str, is_folder: bool, ignores: list[Patterns]) -> bool:
    verdicts = (patterns.verdict(path, is_folder) for patterns in ignores)
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _own_ignores(folder: str) -> list[Patterns]:
    names = (".gitignore", os.path.join(".git", "info", "exclude"))
    return [Patterns(folder, read_text(os.path.join(folder, name)).splitlines()) for name in names]


def _inherited_ignores(top: str) -> list[Patterns]:
    """The ignore files above `top`, nearest first, up to its repository's or project's root."""
    chain = list(ancestors(top))
    last = next((path for path in chain if holds(path, *REPOSITORY_MARKERS)), find_root(top) or top)
    above = chain[1 : chain.index(last) + 1]
    return [patterns for folder in above for patterns in _own_ignores(folder)]
