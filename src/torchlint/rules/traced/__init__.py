"""TL8: faults that only a run shows. These are the pages of the checks in `trace/checks`."""

from torchlint.rules.traced import (
    column_broadcast,
    empty_load,
    evaluated_in_train_mode,
    never_stepped,
    non_finite,
)

RULES = (
    never_stepped.RULE,
    column_broadcast.RULE,
    non_finite.RULE,
    evaluated_in_train_mode.RULE,
    empty_load.RULE,
)
