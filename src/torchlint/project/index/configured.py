"""The scripts that a configuration may lead to some files, although they import none of them."""

import os
import re
from collections.abc import Iterator

from torchlint.project.configs.documents import FOLDERS, LONGEST_TEXT
from torchlint.project.files import python_files
from torchlint.project.index.decorated import registered_names
from torchlint.project.index.names import Index
from torchlint.project.layout import (
    files_matching,
    find_root,
    module_name,
    project_folders,
    read_text,
)

_READERS = (
    *("hydra", "OmegaConf", "yaml", "tomllib", "tomli", "toml", "fromfile"),
    *("SourceFileLoader", "run_path", "import_module"),
)
_SUFFIXES = (".yaml", ".yml", ".toml", ".json")
_MOST_FILES = 2000
_DOTTED = re.compile(r"[A-Za-z_][\w.]*")


def configured_scripts(index: Index, paths: set[str]) -> set[str]:
    readers = set[str]().union(*map(index.holding, _READERS))
    if not readers:
        return set()
    modules = set(map(module_name, paths))
    registered = {n for path in paths for n in registered_names(index.texts.source(path).text)}

    def is_ours(word: str) -> bool:
        return word in registered or not modules.isdisjoint(word.split(".")[:-1])

    if not any(
        text is None or any(map(is_ours, set(_DOTTED.findall(text))))
        for text in _configurations(index, min(paths), registered)
    ):
        # A script may also spell the name itself, as the default of an option.
        spelling = set[str]().union(*map(index.holding, modules | registered))
        readers &= spelling & index.holding("import_module")
    guarded = index.holding("__main__")
    near = {path for reader in readers for path in index.holding(module_name(reader)) & guarded}
    users = {path for path in near if not readers.isdisjoint(index.seems_to_import(path))}
    return users | {path for path in readers if path in guarded or not _is_imported(index, path)}


def _is_imported(index: Index, path: str) -> bool:
    others = index.holding(module_name(path)) - {path}
    return any(path in index.seems_to_import(other) for other in sorted(others))


def _configurations(index: Index, path: str, registered: set[str]) -> Iterator[str | None]:
    """Their texts. None stands for those past the limit, which may name anything."""
    if root := find_root(os.path.dirname(path)):
        files = python_files(root, suffixes=_SUFFIXES)
    else:  # it may be a home folder, which is not searched as a whole
        root = project_folders(os.path.dirname(path))[-1]
        patterns = (os.path.join(root, each) for each in ("*", *(f"{f}/**" for f in FOLDERS)))
        files = (f for each in patterns for f in files_matching(each) if f.endswith(_SUFFIXES))
    for name in registered:
        folders = (os.path.relpath(holder, root).split(os.sep) for holder in index.holding(name))
        if any(not set(FOLDERS).isdisjoint(parts) for parts in folders):
            yield name  # in a Python configuration
    for count, file in enumerate(files):
        if count == _MOST_FILES:
            yield None
            return
        if os.path.isfile(file) and os.path.getsize(file) <= LONGEST_TEXT:
            yield read_text(file)
