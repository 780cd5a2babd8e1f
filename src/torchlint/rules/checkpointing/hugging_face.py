"""How a file wires the gradient checkpointing of transformers' and diffusers' models."""

from collections.abc import Iterator

from torchlint.analysis.model.events import Definition, Journal
from torchlint.analysis.model.values import (
    Class,
    Unknown,
    Value,
)
from torchlint.analysis.query import queries
from torchlint.analysis.query.switches import switches
from torchlint.ir import nodes
from torchlint.knowledge import names


def library_of(value: Value) -> str:
    """The library that made a model, or that a class of models extends, if one of the two did."""
    if type(value) is Class:
        origins = queries.library_bases(value)
    else:
        origins = [value.origin] if type(value) is Unknown else []
    return next(filter(names.HUGGING_FACE_MODEL.fullmatch, origins), "").partition(".")[0]


def methods(journal: Journal, name: str) -> Iterator[tuple[Class, nodes.Function]]:
    """The methods of this name that the entry's classes define."""
    for definition in journal.all(Definition):
        for method in definition.cls.node.body:
            if type(method) is nodes.Function and method.name == name:
                yield definition.cls, method


def is_enabled(journal: Journal, module: Value) -> bool:
    """Whether an enabler is called on anything in the same model."""
    parents = set(queries.with_parents(module))
    return any(
        not parents.isdisjoint(queries.with_parents(switch.model))
        for switch in switches(journal)
        if not switch.is_trainer
    )
