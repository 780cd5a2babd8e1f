"""Tensors of a fixed dtype that reach an operator which wants the model's."""

from collections.abc import Iterator
from dataclasses import dataclass

from torchlint.analysis.model.events import Definition, Journal
from torchlint.analysis.model.placement import HALVES, WIDE, UnknownDtype
from torchlint.analysis.model.placement_events import Mixture
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Class
from torchlint.analysis.query import moves, queries
from torchlint.ir import nodes
from torchlint.knowledge import placement as facts


@dataclass(frozen=True, slots=True)
class DtypeMismatch:
    made: Place
    mixture: Mixture
    cast: moves.Cast | None  # of the model, if the analysis has seen one


def doubles(journal: Journal) -> Iterator[DtypeMismatch]:
    for mismatch in _mismatches(journal, ("float64",)):
        if mismatch.cast is None or mismatch.cast.dtype not in ("float64", ""):
            if _is_reached(journal, mismatch):
                yield mismatch


def singles(journal: Journal) -> Iterator[DtypeMismatch]:
    """Those without a `cast` are harmless unless another program puts the model in half precision.

    There is one for each expression and entry.
    """
    found = set()
    for mismatch in _mismatches(journal, WIDE):
        cast, key = mismatch.cast, (mismatch.made.node, mismatch.mixture.place.stack()[0].node)
        if cast.dtype in HALVES if cast else _is_made_by_model(mismatch):
            if key not in found and _is_reached(journal, mismatch):
                found.add(key)
                yield mismatch


def _mismatches(journal: Journal, dtypes: tuple[str, ...]) -> Iterator[DtypeMismatch]:
    seen = moves.Moves(journal)
    for use in journal.all(Mixture):
        made, other = use.fixed.dtype_from, queries.placement_of(use.other)
        if use.kind != "dtype" or made is None or use.fixed.dtypes[0] not in dtypes:
            continue
        wanted = other.dtype()
        if wanted != "model" and not (type(wanted) is UnknownDtype and wanted.is_models):
            continue
        if not use.place.in_constructor:
            yield DtypeMismatch(made, use, seen.cast(other, use))


def _is_reached(journal: Journal, mismatch: DtypeMismatch) -> bool:
    """Asked last, since it is costly, and a float32 script has a mismatch at most of its layers."""
    use = mismatch.mixture
    is_allowed_for = any(map(moves.allows_for_dtypes, (mismatch.made, use.place)))
    return not is_allowed_for and journal.logic.can_happen(use.place.guard, use.guard)


def _is_made_by_model(mismatch: DtypeMismatch) -> bool:
    """A cast of the model's own input is left out: it shows that the model is meant for float32."""
    made, use = mismatch.made, mismatch.mixture
    given = [tensor for _, value in made.inputs or [] for tensor in queries.tensors(value)]
    is_direct = any(value is made.result for _, value in use.place.inputs or [])
    return (
        (made.in_forward or made.in_constructor)
        and use.place.in_forward
        and not (given and is_direct)
    )


def is_loaded_with_dtype(journal: Journal) -> bool:
    """Whether the file's models inherit a `from_pretrained` that takes a dtype."""
    classes = [found.cls for found in journal.all(Definition)]
    bases = {base for cls in classes for base in cls.mro or () if type(base) is Class}
    loaders = (n for b in bases for n in (b.scope.definitions or {}).get("from_pretrained", ()))
    return any(type(node) is nodes.Function and _sets_dtype(node) for node in loaders)


def _sets_dtype(loader: nodes.Function) -> bool:
    texts = {node.value for node in nodes.walk(loader) if type(node) is nodes.Literal}
    keywords = {parameter.name for parameter in loader.parameters} | texts
    return not keywords.isdisjoint(("dtype", "torch_dtype"))


def keeps_layers_single(module: nodes.Module) -> bool:
    """Whether one of a file's models names layers that stay in float32 when it is loaded."""
    return any(
        type(statement) is nodes.Assign
        and type(statement.value) is nodes.Display
        and bool(statement.value.items)
        and not facts.KEPT_IN_FLOAT32.isdisjoint(nodes.names_in(*statement.targets))
        for cls in module.body
        if type(cls) is nodes.Class
        for statement in cls.body
    )
