"""The files whose changes the editor is asked to report."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path

from lsprotocol import types

# Modules, settings, configurations, and the files that may declare the version of torch.
USUAL_FILES = (
    *("**/*.py", "**/*.ipynb", "**/*.toml", "**/.gitignore", "**/setup.cfg", "**/Pipfile"),
    *("**/*.lock", "**/*requirements*", "**/requirements/*", "**/*.{yml,yaml,json}"),
)


def pattern_for(path: str, may_be_relative: bool) -> str | types.RelativePattern:
    """The pattern that watches a file. Only a relative one reaches outside the workspace."""
    if not may_be_relative:
        return glob.escape(Path(path).as_posix())
    folder, name = os.path.split(path)
    return types.RelativePattern(Path(folder).as_uri(), glob.escape(name))


def registration(
    name: str, patterns: Iterable[str | types.RelativePattern]
) -> types.RegistrationParams:
    watchers = [types.FileSystemWatcher(pattern) for pattern in patterns]
    options = types.DidChangeWatchedFilesRegistrationOptions(watchers)
    method = types.WORKSPACE_DID_CHANGE_WATCHED_FILES
    return types.RegistrationParams([types.Registration(name, method, options)])
