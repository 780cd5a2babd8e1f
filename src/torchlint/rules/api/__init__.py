"""TL5: removed, deprecated and unsafe API."""

from torchlint.rules.api import (
    after_upgrade,
    deprecated,
    expm1,
    implicit_reentrant,
    load_default,
    log1p,
    logsumexp,
    pretrained_flag,
    private,
    removed,
    removed_keyword,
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
    load_default.check,
    after_upgrade.check,
    removed_keyword.check,
)
