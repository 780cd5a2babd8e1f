"""Strings. Python itself works out what an operation makes of constants."""

import re
from typing import Any

from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import Const, Sequence, Slice, Unknown, Value, any_doubtful
from torchlint.analysis.semantics import containers
from torchlint.analysis.semantics.conditions import key_of, settled

_LONGEST = 100
# They have no effect, and no argument makes their result much longer than their input.
_METHODS = frozenset({
    "capitalize", "count", "endswith", "find", "isdigit", "join", "lower", "lstrip", "partition",
    "removeprefix", "removesuffix", "replace", "rpartition", "rsplit", "rstrip", "split",
    "startswith", "strip", "title", "upper",
})  # fmt: skip
_FIELD_WIDTH = re.compile(r"\d{3}|\*|\{[^{}]*[{.\[]")  # or a field that reaches into its argument


class _NotConstant(Exception):
    pass


def call_method(m: Machine, text: Const, name: str, call: Call) -> Value:
    if name == "format" and not (call.keywords or call.unplaced):
        return formatted(m, text, "format", call.positional)
    if name in _METHODS and not (call.keywords or call.unplaced):
        if result := _computed(m, text, name, call.positional):
            return result
    return Unknown("text" if name in ("format", "join", "replace") else "")


def formatted(m: Machine, template: Const, method: str, values: list[Value]) -> Value:
    """A text made by `format` or `__mod__`. The same parts always give the same text."""
    parts = [settled(m, value) for value in values]
    if not _FIELD_WIDTH.search(str(template.value)):
        given: list[Value] = parts if method == "format" else [m.sequence("tuple", parts)]
        if result := _computed(m, template, method, given):
            return result
    doubtful = any_doubtful(parts)
    prefix = re.split("[{%]", str(template.value))[0]
    key = (method, template.value, *map(key_of, parts))
    return m.texts.setdefault(key, Unknown("text", doubtful=doubtful, name=prefix))


def item(m: Machine, text: Const, key: Value) -> Value:
    return _computed(m, text, "__getitem__", [key]) or Unknown("text")


def _computed(m: Machine, text: Const, method: str, values: list[Value]) -> Value | None:
    try:
        result = getattr(text.value, method)(*(_constant(m, value) for value in values))
    except (_NotConstant, AttributeError, LookupError, TypeError, ValueError, OverflowError):
        return None
    if isinstance(result, list | tuple):
        parts: list[Value] = [Const(part) for part in result]
        return containers.joined(m, type(result).__name__, m.sequence("list", parts))
    return Const(result) if len(str(result)) <= _LONGEST else None


def _constant(m: Machine, value: Value, depth: int = 0) -> Any:
    value = settled(m, value)
    if type(value) is Const:
        return value.value
    if type(value) is Slice and not depth:
        return slice(*(_constant(m, bound, 1) for bound in value.bounds))
    if type(value) is Sequence and value.kind != "set" and not depth:
        if (items := containers.exact_values(m, value)) is not None:
            return tuple(_constant(m, part, 1) for part in items)
    raise _NotConstant
