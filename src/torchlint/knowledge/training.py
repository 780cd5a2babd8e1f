"""What the pieces of a training loop are called, and what they expect."""

import re

from torchlint.knowledge.names import MOVES

BUILT_ON_TORCH = frozenset({
    "torch", "torchvision", "torchaudio", "torch_geometric", "timm", "lightning",
    "pytorch_lightning", "accelerate", "deepspeed", "diffusers", "peft", "transformers",
})  # fmt: skip
# Frameworks whose models, tensors and optimizers have methods of the same names as torch's.
LOOK_ALIKES = frozenset({
    "paddle", "megengine", "mindspore", "jittor", "oneflow", "tinygrad", "mxnet", "chainer", "mlx",
})  # fmt: skip

BACKWARD_METHODS = frozenset({"backward", "manual_backward"})
# The operations in the graph that stand for scaling a loss.
SCALINGS = frozenset({"clone", "apex.amp.scale_loss"})
CLIPS = tuple(
    f"torch.nn.utils.{module}{name}"
    for module in ("", "clip_grad.")
    for name in ("clip_grad_norm_", "clip_grad_value_", "clip_grad_norm")
)
# Of an accelerator or a sharded model. They see to a gradient scaler themselves.
CLIP_METHODS = (".clip_grad_norm_", ".clip_grad_value_")
# Schedulers that count their steps. ReduceLROnPlateau looks at a metric instead.
SCHEDULER = re.compile(
    r"torch\.optim\.lr_scheduler\.(?!Reduce)[A-Z]\w*"
    r"|(transformers|diffusers)\.(optimization\.)?get_\w*schedule\w*"
)
# Libraries that neither zero gradients, run a backward nor switch a mode unless told to.
PASSIVE = (
    "torch.", "torchvision.", "builtins.", "numpy.", "math.", "os.", "time.", "tqdm.", "copy.",
    "logging.", "apex.amp.", "accelerate.", "wandb.", "tensorboardX.",
)  # fmt: skip
# Methods of modules, optimizers, scalers and accelerators that leave gradients and modes alone.
PASSIVE_METHODS = frozenset({
    "step", "unscale_", "prepare", "setup", "accumulate", "no_sync", "autocast", "unwrap_model",
    "clip_grad_norm_", "clip_grad_value_", "parameters", "named_parameters", "state_dict",
    "load_state_dict", "backward", "item", "to", "train", "eval",
})  # fmt: skip
# What only an optimizer has.
OPTIMIZER_MEMBERS = frozenset({"param_groups", "add_param_group"})
# By these, gradients can be used and zeroed without a line in the loop.
GRADIENT_HOOKS = (".register_step_post_hook", ".register_post_accumulate_grad_hook")
FILLS = frozenset({"zero_", "fill_", "_foreach_zero_"})

ACCELERATORS = frozenset({
    "accelerate.Accelerator", "accelerate.accelerator.Accelerator", "lightning.Fabric",
    "lightning.fabric.Fabric",
})  # fmt: skip

SYNC_FLAG = "sync_gradients"  # of an accelerator: this iteration's step is a real one
DATA_LOADER = "torch.utils.data.DataLoader"
DISTRIBUTED_SAMPLER = "torch.utils.data.DistributedSampler"
BATCH_SAMPLER = "torch.utils.data.BatchSampler"
TENSOR_DATASET = "torch.utils.data.TensorDataset"
SEEDING = re.compile(r"(.*\.)?(manual_seed\w*|seed_everything|set_(random_)?seed|set_determinism)")

# Operators and layers, by the short names that events have.
SOFTMAXES = frozenset({"softmax", "Softmax", "Softmax2d"})
LOG_SOFTMAXES = frozenset({"log_softmax", "LogSoftmax"})
SQUASHING = SOFTMAXES | {"sigmoid", "Sigmoid"}
# The operations that copy values without changing them.
COPIES = frozenset({
    "cat", "clone", "contiguous", "cpu", "cuda", "double", "flatten", "float", "indexing",
    "rearrange", "reshape", "resize", "stack", "to",
})  # fmt: skip
# The losses that want scores or log-probabilities, with the activations that spoil their input.
WRONG_ACTIVATIONS = {
    "cross_entropy": SQUASHING,
    "CrossEntropyLoss": SQUASHING,
    "binary_cross_entropy_with_logits": SQUASHING,
    "BCEWithLogitsLoss": SQUASHING,
    "nll_loss": SOFTMAXES,
    "NLLLoss": SOFTMAXES,
}
# The losses that cannot take scores, with their twins that can.
TWIN_FOR_LOGITS = {
    "binary_cross_entropy": "binary_cross_entropy_with_logits",
    "BCELoss": "BCEWithLogitsLoss",
    "nll_loss": "cross_entropy",
    "NLLLoss": "CrossEntropyLoss",
}
UNBOUNDED_LAYER = re.compile(r"Linear|Bilinear|Conv(Transpose)?\dd")
LOSS = re.compile(r"\w+(Loss|_loss)|\w*cross_entropy\w*")
MODE_DEPENDENT = re.compile(
    r"torch\.nn\..*([Dd]ropout|BatchNorm|batch_norm|Transformer|RReLU|rrelu).*"
)
# The layers and functions that follow the mode only if one of their arguments is set.
MODE_SWITCHES = {
    **{f"torch.nn.{name}": "dropout" for name in ("RNN", "LSTM", "GRU", "MultiheadAttention")},
    **{f"torch.nn.InstanceNorm{size}d": "track_running_stats" for size in "123"},
    "torch.nn.functional.scaled_dot_product_attention": "dropout_p",
}

DROPOUT_LAYER = re.compile(r"torch\.nn\.\w*Dropout\w*")
# Each functional dropout, with its default for `training`.
DROPOUTS = {
    f"torch.nn.functional.{name}": "alpha" not in name
    for name in (
        "dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout", "feature_alpha_dropout",
    )
}  # fmt: skip
RESHAPES = frozenset(
    {"squeeze", "unsqueeze", "view", "reshape", "flatten", "permute", "transpose", "contiguous"}
)
# Methods that are easily taken to change a tensor, though they return another.
SEEMINGLY_IN_PLACE = (MOVES - {"share_memory", "type"}) | RESHAPES | {
    "detach", "clamp", "clamp_min", "clamp_max", "clip", "masked_fill", "masked_scatter", "scatter",
    "scatter_add", "index_fill", "index_add", "index_copy", "long", "int", "bool", "type_as",
    "add", "sub", "mul", "div", "nan_to_num",
}  # fmt: skip
# The casts that copy a float32 parameter on the CPU.
COPYING_MOVES = frozenset({"to", "cuda", "xpu", "half", "bfloat16", "double"})
HOST_READS = ("item", "tolist", "cpu")
MISSPELT_REQUIRES_GRAD = frozenset(
    {"require_grad", "require_grads", "requires_grads", "required_grad", "requires_grad_"}
)
