"""What is known of a name or a path that is put together from parts."""

import glob
import re
from typing import Any, NamedTuple

from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.values import Const, Unknown, Value
from torchlint.analysis.semantics.conditions import settled
from torchlint.analysis.semantics.registry import MODELS, Model
from torchlint.ir import nodes

_LONGEST = 200
_FIELD = re.compile(r"\{[^{}]*\}|%\w")
# What gives a path, or a file or its content, that stands for the same place as its subject.
_SAME_PLACE = frozenset(
    {"open", "read", "read_text", "abspath", "realpath", "normpath", "expanduser", "resolve"}
    | {"absolute", "fspath", "as_posix", "strip"}
)
_JOINS = frozenset({"join", "joinpath", "Path"})
_WORKING_FOLDER = frozenset({"getcwd", "cwd", "get_original_cwd"})
_DEEPEST = 12


class Spelling(NamedTuple):
    pattern: str  # a glob. A path in it is relative to some folder at or above the code's own
    is_changeable: bool = False  # a command-line option has a part in it
    is_obscure: bool = False  # a `*` stands for something other than such an option


def spelling(m: Machine, value: Value, depth: int = 0) -> Spelling:
    """An option is spelled as its default, and as `*` if it has none."""

    def together(parts: list[Value], separator: str) -> Spelling:
        found = [spelling(m, part, depth + 1) for part in parts]
        pattern = separator.join(each.pattern for each in found)
        return Spelling(
            re.sub(r"\*+", "*", pattern[:_LONGEST]),
            any(each.is_changeable for each in found),
            any(each.is_obscure for each in found),
        )

    value = settled(m, value)
    if type(value) is Const and isinstance(value.value, int | str):
        return Spelling(glob.escape(str(value.value)))
    if type(value) is not Unknown or depth == _DEEPEST:
        return Spelling("*", is_obscure=True)
    if _is_option(value):
        return Spelling(glob.escape(value.presets[0]) if value.presets else "*", True)
    if value.kind == "text" and (parts := _parts(m, value)):
        return together(parts, "")
    if len(value.operands) == 2 and (value.kind == "text" or _is_path(value)):
        return together(list(value.operands), "" if value.kind else "/")
    if value.name == "__file__":
        return Spelling(".")
    if value.name in ("parent", "parents", "") and value.parent and not value.call:
        return _folder_of(spelling(m, value.parent, depth + 1))
    name, given = _call_of(value)
    if name in _WORKING_FOLDER:
        return Spelling(".")
    if given and name in _JOINS:
        return together(given, "/")
    if given and name in _SAME_PLACE:
        return spelling(m, given[0], depth + 1)
    if given and name in ("lower", "upper"):
        found = spelling(m, given[0], depth + 1)
        return found._replace(pattern=getattr(found.pattern, name)())
    if given and name == "dirname":
        return _folder_of(spelling(m, given[0], depth + 1))
    return Spelling("*", is_obscure=True)


def _parts(m: Machine, text: Unknown) -> list[Value]:
    """The parts of an f-string or a formatted text."""
    key: Any = next((key for key, known in m.texts.items() if known is text), ("text",))
    how, *parts = key
    if how != "text":
        pieces = _FIELD.split(str(parts.pop(0)))
        parts = [part for pair in zip(pieces, [*parts, ""], strict=False) for part in pair]
    return [part if isinstance(part, Value) else Const(part) for part in parts]


def _is_option(value: Value | None) -> bool:
    """Whether the command line gives it."""
    if type(value) is not Unknown:
        return False
    return value.presets is not None or (
        type(value.parent) is Unknown and value.parent.presets == ()
    )


def _folder_of(path: Spelling) -> Spelling:
    return path if path.pattern == "." else Spelling("*", is_obscure=True)


def _is_path(value: Value) -> bool:
    while type(value) is Unknown and not value.origin.startswith("pathlib."):
        _, given = _call_of(value)
        value = next(iter((*value.operands, *given)), value.parent) or Const(None)
    return type(value) is Unknown


def _call_of(value: Unknown) -> tuple[str, list[Value]]:
    """The last name of what gave it, and the arguments, after the object if it was a method."""
    if not value.call:
        return "", []
    node, inputs = value.call.place.node, value.call.place.inputs
    if inputs and type(inputs[0][1]) is Unknown and type(node) is nodes.Call:
        return nodes.last_name(node.function), [inputs[0][1], *value.call.positional]
    return value.origin.rpartition(".")[2], value.call.positional


def _remembering(name: str) -> Model:
    return lambda m, call: Unknown(origin=name, call=call)


for _name in ("join", "dirname", "abspath", "realpath", "normpath", "expanduser"):
    MODELS[f"os.path.{_name}"] = _remembering(f"os.path.{_name}")
for _name in ("builtins.open", "os.getcwd", "os.fspath"):
    MODELS[_name] = _remembering(_name)
