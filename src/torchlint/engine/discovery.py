"""From the paths that the user names to the files to check."""

import os
from collections.abc import Iterable, Iterator
from functools import cache

from torchlint.core.settings import ConfigurationError
from torchlint.engine.configuration import Configuration, Configurations
from torchlint.engine.reports import Target
from torchlint.project.files import python_files
from torchlint.project.layout import ancestors
from torchlint.project.patterns import Patterns
from torchlint.source.decoding import NOTEBOOK_SUFFIX

SUFFIXES = (".py", NOTEBOOK_SUFFIX)


def discover(
    paths: Iterable[str], configurations: Configurations, force_exclude: bool = False
) -> list[Target]:
    """Every file once, sorted. Any ConfigurationError is raised here, before a file is touched."""
    found: set[str] = set()
    for name in paths:
        if not os.path.exists(name):
            raise ConfigurationError(f"{name}: no such file or folder")
        path = absolute(name)
        if force_exclude and is_excluded(path, configurations):
            continue
        found.update(_walk(path, configurations, force_exclude) if os.path.isdir(path) else [path])
    # Of several names for one file, keep its own rather than a link.
    by_identity = {
        os.path.realpath(path): path
        for path in sorted(found, key=lambda path: (os.path.islink(path), path), reverse=True)
    }
    return [Target(path, configurations.settings(path)) for path in sorted(by_identity.values())]


def absolute(name: str) -> str:
    path, real_path = os.path.abspath(name), os.path.realpath(name)
    # abspath gets `link/..` wrong.
    return path if os.path.realpath(path) == real_path else real_path


def is_excluded(path: str, configurations: Configurations) -> bool:
    """Whether an `exclude` would keep a walk from above away from `path`."""
    steps = [(folder, True) for folder in ancestors(os.path.dirname(path))]
    return any(
        patterns.covers(step) and patterns.verdict(step, is_folder)
        for step, is_folder in [*reversed(steps), (path, os.path.isdir(path))]
        for patterns in configurations.of_folder(os.path.dirname(step)).excludes
    )


def _walk(top: str, configurations: Configurations, force_exclude: bool) -> Iterator[str]:
    @cache
    def excludes(configuration: Configuration) -> list[Patterns]:
        # A folder that the user names is checked even if it is excluded.
        return [p if force_exclude else p.sparing(top) for p in configuration.excludes]

    def skips(path: str, is_folder: bool) -> bool:
        configuration = configurations.of_folder(os.path.dirname(path))
        return any(patterns.verdict(path, is_folder) for patterns in excludes(configuration))

    return python_files(top, skips, SUFFIXES)
