"""List what the installed torch deprecates and `knowledge/api.tsv` lacks, as rows to complete.

Run it with each new torch: `python -m tools.api_table`. Releases and notes are added by hand.
"""

import ast
import importlib
import inspect
import re
import textwrap
from collections.abc import Iterator

from torchlint.knowledge.api import old_names

# The namespaces that training code uses.
NAMESPACES = (
    "torch amp autograd backends.cuda cpu.amp cuda cuda.amp distributed distributed.checkpoint "
    "distributed.fsdp func library nn nn.functional nn.init nn.parallel nn.utils optim "
    "optim.lr_scheduler optim.swa_utils testing utils.checkpoint utils.data"
)
# These have no replacement to name, or only their instances or a keyword are deprecated.
LEFT_OUT = frozenset({
    "torch.autograd.Function", "torch.autograd.InplaceFunction", "torch.autograd.NestedIOFunction",
    "torch.distributed.all_gather_coalesced", "torch.distributed.all_reduce_coalesced",
})  # fmt: skip
DOTTED = re.compile(r"\b(?:torch|torchvision|functorch)(?:\.\w+)+")


def resolve(name: str) -> object:
    """What a dotted name stands for, or None."""
    try:
        return importlib.import_module(name)
    except ImportError:
        owner, _, member = name.rpartition(".")
        return getattr(resolve(owner or "builtins"), member, None)


def deprecation(thing: object) -> str:
    """The warning that each call of a function or a class gives, if that is in Python."""
    if message := getattr(thing, "__dict__", {}).get("__deprecated__"):
        return str(message)
    if inspect.isclass(thing):
        return deprecation(vars(thing).get("__init__"))
    if not inspect.isfunction(thing):
        return ""
    try:
        [definition] = ast.parse(textwrap.dedent(inspect.getsource(thing))).body
    except (OSError, SyntaxError, ValueError):
        return ""
    statements = (part for part in getattr(definition, "body", ()) if isinstance(part, ast.Expr))
    calls = (ast.unparse(part) for part in statements if isinstance(part.value, ast.Call))
    return next((call for call in calls if "deprecated" in call), "")


def missing_rows() -> Iterator[str]:
    known = {old.name for old in old_names()} | LEFT_OUT
    for namespace in NAMESPACES.split():
        module = importlib.import_module(f"torch.{namespace}".removesuffix(".torch"))
        for member, thing in sorted(vars(module).items()):
            name = f"{module.__name__}.{member}"
            is_new = member[0] != "_" and name not in known and callable(thing)
            if is_new and (warning := deprecation(thing)):
                named = (other for other in DOTTED.findall(warning) if other != name)
                yield "\t".join([name, "deprecated", "", next(named, ""), "", "", warning])


if __name__ == "__main__":
    print(*missing_rows(), sep="\n")
