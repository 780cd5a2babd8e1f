"""The IR as JSON, which builds nothing but nodes when it is loaded."""

import json
from operator import attrgetter
from typing import Any

from torchlint.ir.nodes import Module, Node

_KINDS = {kind.__name__: kind for kind in Node.__subclasses__()}
_READERS = {kind: attrgetter(*kind.__match_args__) for kind in _KINDS.values()}
# A node with two parents, as `b` is in `a < b < c`, is written once and then referred to.
_REFERENCE = "="


def dump(module: Module) -> bytes:
    seen: set[Node] = set()

    def describe(node: Node) -> dict[str, object]:
        kind = type(node)
        if node in seen:
            return {_REFERENCE: (kind.__name__, node.start, node.end)}
        seen.add(node)
        return {kind.__name__: _READERS[kind](node)}

    text = json.dumps(module, default=describe, separators=(",", ":"), check_circular=False)
    return text.encode()


def load(data: bytes) -> Module:
    built: list[Node] = []

    def build(description: list[tuple[str, list[Any]]]) -> Node:
        [(name, fields)] = description
        if name == _REFERENCE:
            return next(n for n in reversed(built) if [type(n).__name__, n.start, n.end] == fields)
        node = _KINDS[name](*fields)
        built.append(node)
        return node

    module = json.loads(data, object_pairs_hook=build)
    if type(module) is not Module:
        raise ValueError("not a module")
    return module
