"""The data loaders that batches come from."""

from torchlint.analysis.model.values import Unknown, Value
from torchlint.analysis.query.queries import contents, with_parents
from torchlint.knowledge import training


def loaders_behind(value: Value) -> list[Unknown]:
    """The DataLoaders that a value is, or holds batches of."""
    return [
        parent
        for part in contents(value)
        for parent in with_parents(part)
        if type(parent) is Unknown and parent.origin == training.DATA_LOADER
    ]
