"""State dicts whose keys have another prefix than the model that they are loaded into expects."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from torchlint.analysis.query.saved_files.loads import Load, Restore
from torchlint.analysis.query.saved_files.models import Model
from torchlint.analysis.query.saved_files.saves import Save
from torchlint.analysis.query.saved_files.sites import Site
from torchlint.ir import nodes
from torchlint.knowledge import saved_files as facts


class Mismatch(NamedTuple):
    restore: Restore
    save: Save
    saved: Model

    @property
    def wrapper(self) -> Site:
        return (self.saved.wrappers or self.restore.models[0].wrappers)[0]


def exact_restores(load: Load) -> list[Restore]:
    """Those into a known model, of keys that nothing may have rewritten since the load."""
    return [
        restore
        for restore in load.restores
        if restore.models
        and all(model.kind and not _has_own_keys(load, model.kind) for model in restore.models)
        and all(use.is_harmless for use in load.uses if restore.keys[: len(use.keys)] == use.keys)
        and not any(type(outer) is nodes.Try for outer in restore.call.path)
    ]


def mismatches(load: Load, saves: list[Save]) -> Iterator[Mismatch]:
    by_call = defaultdict(list)
    for save in load.sources(saves):
        by_call[save.call].append(save)
    for restore in exact_restores(load):
        kinds = {model.identity for model in restore.models}
        found = []
        for values in by_call.values():
            is_named = any(load.names & save.names for save in values)
            held = [model for save in values for model in save.models_at(restore.keys)]
            if own := [m for m in held if m.identity in kinds or (is_named and not m.kind)]:
                wrong = _wrong(own, restore) if is_named or _is_strict(restore) else None
                found.append(wrong and Mismatch(restore, values[0], wrong))
            elif not held or not all(model.kind for model in held):
                found.append(None)
        # If any save may write what fits, that may be the file which is meant.
        if found and all(found) and (first := found[0]):
            yield first


def _wrong(saved: list[Model], restore: Restore) -> Model | None:
    """A wrapper that is optional on both sides is taken to be on both or on neither."""
    expected = {model.prefix for model in restore.models}
    if expected == {""}:
        return next((model for model in saved if model.prefix), None)
    is_never_right = expected.isdisjoint(model.prefix for model in saved)
    return saved[0] if is_never_right and not any(m.unwrapped for m in restore.models) else None


def _is_strict(restore: Restore) -> bool:
    """A lenient load is how other people's weights are usually taken."""
    strict = restore.call.argument(
        1 if restore.call.method == "load_state_dict" else None, "strict"
    )
    return strict is None or getattr(strict.node, "value", None) is True


def _has_own_keys(load: Load, kind: Site) -> bool:
    return any(load.origins.definitions.method(kind, name) for name in facts.KEY_METHODS)
