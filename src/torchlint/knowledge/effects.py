"""Calls and stores that change how the training after them goes."""

# By the start of their dotted names.
FUNCTIONS = (
    "torch.distributed.",
    "torch.optim.",
    "torch.nn.utils.",
    "torch.nn.parallel.",
    "torch.nn.DataParallel",
    "torch.set_",
    "torch.autograd.",
)
QUESTIONS = frozenset({
    "torch.distributed.get_rank", "torch.distributed.get_world_size",
    "torch.distributed.is_available", "torch.distributed.is_initialized",
})  # fmt: skip
# Of any object, since an optimizer, a scaler or a sampler is often out of sight.
METHODS = frozenset({"step", "zero_grad", "train", "eval", "unscale_", "set_epoch"})
MODULE_METHODS = frozenset(
    {"to", "cuda", "cpu", "half", "bfloat16", "float", "double", "requires_grad_", "apply"}
)
ATTRIBUTES = frozenset({"grad", "requires_grad"})
