"""A text search for the names that a project's files take from each other."""

import os
import re
from collections import defaultdict

from torchlint.project.layout import read_text
from torchlint.project.search import scope_files

FROM_IMPORT = re.compile(
    r"from +([\w.]+) +import *(\((?:#[^\r\n]*[\r\n]|[^()#])*\)|(?:\\\r?\n|[^\r\n;])+)"
)
NAME = re.compile(r"\w+|\*")


def taken_names(tree: str | None, flat_folder: str | None) -> dict[str, set[str]]:
    """By the last part of a module's name. Namesakes count as one, and so do comments."""
    taken = defaultdict(set)
    for path in scope_files(tree, flat_folder):
        for module, names in FROM_IMPORT.findall(read_text(path)):
            if module.partition(".")[0] != "torch":
                taken[module.rpartition(".")[2]].update(NAME.findall(names))
    return taken


def module_name(path: str) -> str:
    folder, name = os.path.split(os.path.splitext(path)[0])
    return os.path.basename(folder) if name == "__init__" else name
