"""A text search for code that replicates a module as `nn.DataParallel` does."""

import re
from collections.abc import Iterator

from torchlint.project.files import python_files
from torchlint.project.layout import find_root, list_folder, project_folders, read_text, top_package
from torchlint.source.lexical import STRING_OR_COMMENT

NAMES = ("DataParallel", "data_parallel", "replicate")
REPLICATOR = re.compile(rf"torch\.nn\.(?:parallel\.(?:\w+\.)?)?(?:{'|'.join(NAMES)})")
IMPORT = re.compile(r"(?:\bfrom +([\w.]+) +)?\bimport +(\([^()]*\)|(?:\\\r?\n|[^\r\n;])+)")
IMPORTED_NAME = re.compile(r"([\w.]+|\*)(?:\s+as\s+(\w+))?")
CALL = re.compile(r"(?<![\w.])(?<!def )(?<!class )([\w.]+) *\(")
BASES = re.compile(r"\bclass +\w+ *\(([^()]*)\)")


def search_scope(folder: str) -> tuple[str | None, str | None]:
    """The tree to search for a file in `folder`, and a folder to search without descending.

    Without a marked project, `folder` may be a home folder, so only a package counts as a tree.
    """
    root = find_root(folder)
    return (root, None) if root else (top_package(folder), project_folders(folder)[-1])


def scope_uses_data_parallel(tree: str | None, flat_folder: str | None) -> bool:
    return any(uses_data_parallel(read_text(path)) for path in _files(tree, flat_folder))


def uses_data_parallel(text: str) -> bool:
    """Whether the text calls or subclasses a replicator. Imports and type tests are not use."""
    if not any(name in text for name in NAMES):
        return False
    code = STRING_OR_COMMENT.sub("", text)
    imported = _imported_names(code)
    bases = (base.strip() for bases in BASES.findall(code) for base in bases.split(","))
    for name in {*CALL.findall(code), *bases}:
        first, dot, rest = name.partition(".")
        if REPLICATOR.fullmatch(imported.get(first, first) + dot + rest):
            return True
    return False


def _files(tree: str | None, flat_folder: str | None) -> Iterator[str]:
    if flat_folder:
        yield from (path for path in list_folder(flat_folder) if path.endswith(".py"))
    if tree:
        yield from python_files(tree)


def _imported_names(code: str) -> dict[str, str]:
    # `nn` often arrives through a star import from the project's own modules.
    imported = {"nn": "torch.nn"}
    for module, names in IMPORT.findall(code):
        for name, alias in IMPORTED_NAME.findall(names):
            if name != "*":
                imported[alias or name] = f"{module}.{name}" if module else name
            elif module.startswith("torch.nn"):
                imported.update({known: f"{module}.{known}" for known in NAMES})
    return imported
