"""The name that a model gives to a tensor."""

import gc
from collections.abc import Iterator

from torch import nn

from torchlint.trace.ledger import Ledger, Record

LAZY = nn.parameter.UninitializedTensorMixin


def parameter_name(ledger: Ledger, record: Record | None) -> str | None:
    """Its name in the outermost module that holds it."""
    return max(_names(ledger, record), key=len, default=None) if record else None


def _names(ledger: Ledger, record: Record) -> Iterator[str]:
    # Searching once, after a fault, is cheaper than following every module as it is built.
    for module in gc.get_objects():
        if issubclass(type(module), nn.Module) and "_modules" in vars(module):
            for name, parameter in nn.Module.named_parameters(module):
                if not isinstance(parameter, LAZY) and ledger.record(parameter) is record:
                    yield name
