"""Which file an import means, judged from the importer's path alone.

A module is named by its file. A folder without `__init__.py` is named by that absent file.
"""

import os
import sys
from collections.abc import Iterator
from functools import cache

from torchlint.project.index.outline import Outline, Outlines
from torchlint.project.layout import (
    ancestors,
    files_matching,
    find_root,
    is_package,
    is_project,
    list_folder,
    project_folders,
    read_text,
)
from torchlint.source.file import SourceFile

# Projects name their wrappers and data folders after these. Only a real top-level package or
# module, such as a vendored copy, takes their place.
LIBRARIES = frozenset(
    {"accelerate", "deepspeed", "diffusers", "numpy", "timm", "torchvision", "transformers"}
)
# A module beside the script comes before the standard library. But torch would fail if one of these
# were hidden, so a file of such a name is never on the path, or has been loaded already.
IMPORTED_BY_TORCH = frozenset(
    """__future__ abc argparse array ast asyncio atexit base64 binascii bisect builtins bz2 calendar
    cmath codecs collections concurrent contextlib contextvars copy copyreg csv ctypes dataclasses
    datetime difflib dis email encodings enum errno fnmatch functools gc gettext glob gzip hashlib
    heapq http importlib inspect io itertools json keyword linecache locale logging lzma marshal
    math mmap multiprocessing numbers operator os pathlib pickle pkgutil platform pprint queue
    random re runpy select selectors shutil signal site socket ssl stat string struct subprocess sys
    tarfile tempfile textwrap threading time timeit token tokenize traceback types typing
    unicodedata unittest urllib uuid warnings weakref zipfile zlib""".split()  # noqa: SIM905
)
MOST_STAR_IMPORTS = 24  # a package with more is an index of a whole library


# The importer's path, and the name and level in `from {"." * level}{name} import ...`.
# With neither a name nor a level, it leads to that path itself.
Lookup = tuple[str, str, int]
# Levels that lead nowhere. They note that the analysis used a library's name without seeing it.
UNSEEN, UNSEEN_WITH_TENSORS = -1, -2
# This level notes that the analysis looked for the files that match a glob, in place of a path.
LISTING = -3


class Resolver:
    def __init__(self, outlines: Outlines) -> None:
        self._outlines = outlines
        self.root = cache(find_root)
        self._project_folders = cache(project_folders)
        self._is_script_folder = cache(self._has_stray_init)
        self._find_module = cache(find_module)
        self.resolve = cache(self._resolve)
        self.matching = cache(files_matching)

    def _resolve(self, lookup: Lookup) -> str | None:
        importer, name, level = lookup
        parts = tuple(name.split(".")) if name else ()
        if level < 0:
            return None
        if level:
            folder = importer
            for _ in range(level):
                folder = os.path.dirname(folder)
            root = self.root(os.path.dirname(importer))
            if root is not None and len(folder) < len(root):
                return None
            return self._find_module(folder, parts)
        if not parts:
            return importer
        if parts[0] in IMPORTED_BY_TORCH:
            return None
        return self._absolute(importer, parts)

    def _absolute(self, importer: str, parts: tuple[str, ...]) -> str | None:
        namespace = None
        is_library = parts[0] in LIBRARIES
        for folder in self._search_path(os.path.dirname(importer), parts[0]):
            found = self._find_module(folder, parts)
            # In timm.py, `import timm` means the library.
            if found is None or importer == os.path.join(folder, f"{parts[0]}.py"):
                continue
            if is_package(folder) and (is_library or not self._is_script_folder(folder)):
                continue
            if os.path.isfile(found):
                return found
            # As in Python, a real module anywhere on the path beats a bare folder.
            if namespace is None and not is_library and parts[0] not in sys.stdlib_module_names:
                namespace = found
        return namespace

    def _search_path(self, start: str, first_name: str) -> Iterator[str]:
        root = self.root(start)
        for folder in self._project_folders(start):
            yield folder
            yield os.path.join(folder, "src")
        for folder in ancestors(start):
            # An import that starts with an ancestor's own name shows where the path begins.
            if os.path.basename(folder) == first_name and (root is None or folder == root):
                yield os.path.dirname(folder)

    def _has_stray_init(self, package: str) -> bool:
        """Whether a folder of scripts has an `__init__.py` all the same, as in much research."""
        path = os.path.join(package, "__init__.py")
        init = self._outline(path, read_text(path))
        if init.imports or init.definitions:
            return False
        texts = ((path, read_text(path)) for path in list_folder(package) if path.endswith(".py"))
        scripts = (self._outline(path, text) for path, text in texts if "__main__" in text)
        return is_project(package) or any(
            script.has_main_guard and not any(name.startswith(".") for name in script.imports)
            for script in scripts
        )

    def _outline(self, path: str, text: str) -> Outline:
        return self._outlines.of(SourceFile(path, text)) if text else Outline()


def find_module(folder: str, parts: tuple[str, ...]) -> str | None:
    path = os.path.join(folder, *parts)
    package = os.path.join(path, "__init__.py")
    if os.path.isfile(package):
        return package
    if parts and os.path.isfile(f"{path}.py"):
        return f"{path}.py"
    return package if os.path.isdir(path) else None
