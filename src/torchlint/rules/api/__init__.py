"""TL5: removed, deprecated and unsafe API."""

from torchlint.rules.api import (
    deprecated,
    expm1,
    implicit_reentrant,
    log1p,
    logsumexp,
    pretrained_flag,
    private,
    removed,
    superseded,
    to_tensor,
    unrestricted_load,
)

RULES = (
    removed.check,
    deprecated.check,
    superseded.check,
    private.check,
    implicit_reentrant.check,
    unrestricted_load.check,
    pretrained_flag.check,
    to_tensor.check,
    log1p.check,
    expm1.check,
    logsumexp.check,
)
