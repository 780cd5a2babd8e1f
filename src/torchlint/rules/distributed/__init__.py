"""TL6: DistributedDataParallel and FSDP."""

from torchlint.rules.distributed import (
    bypassed_wrapper,
    cut_gather,
    discarded_collective,
    early_optimizer,
    lone_collective,
    marked_twice,
    mixed_slices,
    plain_clip,
    skipped_step,
    unused_parameters,
)

RULES = (
    unused_parameters.check,
    marked_twice.check,
    bypassed_wrapper.check,
    lone_collective.check,
    skipped_step.check,
    cut_gather.check,
    discarded_collective.check,
    mixed_slices.check,
    early_optimizer.check,
    plain_clip.check,
)
