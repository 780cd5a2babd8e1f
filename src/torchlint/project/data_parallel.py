"""A text search for code that replicates a module as `nn.DataParallel` does."""

import re

from torchlint.project.layout import read_text
from torchlint.project.search import scope_files
from torchlint.source.lexical import STRING_OR_COMMENT

NAMES = ("DataParallel", "data_parallel", "replicate")
REPLICATOR = re.compile(rf"torch\.nn\.(?:parallel\.(?:\w+\.)?)?(?:{'|'.join(NAMES)})")
IMPORT = re.compile(r"(?:\bfrom +([\w.]+) +)?\bimport +(\([^()]*\)|(?:\\\r?\n|[^\r\n;])+)")
IMPORTED_NAME = re.compile(r"([\w.]+|\*)(?:\s+as\s+(\w+))?")
CALL = re.compile(r"(?<![\w.])(?<!def )(?<!class )([\w.]+) *\(")
BASES = re.compile(r"\bclass +\w+ *\(([^()]*)\)")


def scope_uses_data_parallel(tree: str | None, flat_folder: str | None) -> bool:
    return any(uses_data_parallel(read_text(path)) for path in scope_files(tree, flat_folder))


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
