"""YAML, JSON, TOML and Python configuration files as dicts, lists and constants."""

import ast
import json
import re
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from typing import Any, NamedTuple

from torchlint.project.toml import parse_toml
from torchlint.source.python_ast import parse_ast

Document = dict[Any, Any]
UNKNOWN = ...  # in place of a value that only running something could give
TOO_LARGE: Document = {}  # in place of a file that is not read for its size

FOLDERS = ("conf", "config", "configs", "configurations", "cfg", "cfgs", "options")
LONGEST_TEXT = 128 << 10
MOST_VALUES = 4000  # with each alias written out, so a bomb or a cycle is past it
_REFERENCE = re.compile(r"\$\{(\.*)([\w.]+)\}")
_LONGEST_CHAIN = 8


class Imported(NamedTuple):
    """A value that a Python configuration takes from another."""

    path: str
    is_relative: bool
    name: str


@lru_cache(maxsize=512)
def parse(text: str, language: str) -> Document | None:
    """A well-formed mapping, TOO_LARGE or None. Callers must not change it."""
    if len(text) > LONGEST_TEXT:
        return TOO_LARGE
    try:
        data = _PARSERS[language](text)
    except Exception:  # PyYAML's constructors raise whatever the conversion of a scalar does
        return None
    if type(data) is not dict:
        return None
    return data if is_small(data) else TOO_LARGE


def merged(base: object, over: object) -> Any:
    if type(base) is not dict or type(over) is not dict:
        return over
    return base | {key: merged(base.get(key), value) for key, value in over.items()}


def resolved(document: Document) -> Document:
    """A document with OmegaConf's `${a.b}` filled in. Resolvers and `???` are unknown."""
    steps = 4 * MOST_VALUES

    def resolve(value: object, keys: tuple[object, ...], chain: int) -> object:
        nonlocal steps
        if (steps := steps - 1) < 0:
            return UNKNOWN
        if type(value) is dict:
            return {key: resolve(part, (*keys, key), chain) for key, part in value.items()}
        if type(value) is list:
            return [resolve(part, (*keys, index), chain) for index, part in enumerate(value)]
        if type(value) is not str or ("${" not in value and value != "???"):
            return value
        if not (found := _REFERENCE.fullmatch(value)) or chain == _LONGEST_CHAIN:
            return UNKNOWN
        keys = (*keys[: -len(found[1])], *found[2].split("."))
        target: object = document
        for key in keys:
            target = target.get(key, UNKNOWN) if type(target) is dict else UNKNOWN
        return resolve(target, keys, chain + 1)

    return {key: resolve(value, (key,), 0) for key, value in document.items()}


def _parts(value: object) -> Iterable[object]:
    return value.values() if type(value) is dict else value if type(value) is list else ()


def is_small(root: object, parts: Callable[[Any], Iterable[object]] = _parts) -> bool:
    found = [root]
    for value in found:
        found += parts(value)
        if len(found) > MOST_VALUES:
            return False
    return True


def _yaml(text: str) -> object:
    def parts(node: Any) -> Iterable[object]:
        if node.id == "mapping":
            return [part for pair in node.value for part in pair]
        return node.value if node.id == "sequence" else ()

    # libyaml takes quadratic time over nested brackets.
    if text.count("[") + text.count("{") > MOST_VALUES:
        return TOO_LARGE
    loader = _yaml_loader()(text)
    root = loader.get_single_node()
    # Measured first, since merge keys are written out while the document is constructed.
    return root and (loader.construct_document(root) if is_small(root, parts) else TOO_LARGE)


@cache
def _yaml_loader() -> Any:
    import yaml

    loader: Any = type("Loader", (getattr(yaml, "CSafeLoader", yaml.SafeLoader),), {})
    loader.add_constructor(None, lambda *_: UNKNOWN)  # such as `!include` and `!!python/object`
    return loader


def _python(text: str) -> Document | None:
    """The top-level names that are given literals, `dict(...)` calls and earlier names."""
    names: Document = {}

    def value_of(node: ast.expr | None) -> object:
        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return names.get(node.id, UNKNOWN)
            case ast.List() | ast.Tuple() if ast.Starred not in map(type, node.elts):
                return list(map(value_of, node.elts))
            case ast.Dict() if all(type(key) is ast.Constant for key in node.keys):
                return dict(zip(map(value_of, node.keys), map(value_of, node.values), strict=True))
            case ast.Call(func=ast.Name(id="dict"), args=[]) if all(k.arg for k in node.keywords):
                return {keyword.arg: value_of(keyword.value) for keyword in node.keywords}
        return UNKNOWN

    if not (tree := parse_ast(text)):
        return None
    blocks = (node.body if type(node) is ast.With else [node] for node in tree.body)
    for statement in (node for block in blocks for node in block):
        match statement:
            case ast.ImportFrom(module=str() as module):
                path = "../" * (statement.level - 1) + module.replace(".", "/") + ".py"
                for alias in statement.names:
                    if alias.name != "*":
                        imported = Imported(path, bool(statement.level), alias.name)
                        names[alias.asname or alias.name] = imported
                    elif statement.level and type(bases := names.get("_base_", [])) is list:
                        names["_base_"] = [*bases, path]
            case ast.Assign(targets=[ast.Name(id=name)]):
                names[name] = value_of(statement.value)
            case _:  # it may change whatever it mentions
                mentioned = (node.id for node in ast.walk(statement) if type(node) is ast.Name)
                names |= {name: UNKNOWN for name in mentioned if name in names}
    return names


_PARSERS: dict[str, Callable[[str], object]] = {
    "yaml": _yaml,
    "json": json.loads,
    "toml": parse_toml,
    "python": _python,
}
