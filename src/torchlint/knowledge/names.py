"""What the names of torch and of the libraries around it stand for."""

import re
from functools import lru_cache

_ALIASES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"torch\.nn\.modules(?:\.[a-z_]+)?\.([A-Z]\w*)", r"torch.nn.\1"),
        (r"torch\.nn\.parameter\.((?:Uninitialized)?(?:Parameter|Buffer))", r"torch.nn.\1"),
        (r"torch\.nn\.parallel(?:\.data_parallel)?\.DataParallel", "torch.nn.DataParallel"),
        (r"torch\.nn\.parallel\.distributed\.(\w+)", r"torch.nn.parallel.\1"),
        (r"torch\.autograd\.(?:function|variable)\.(Function|Variable)", r"torch.autograd.\1"),
        (
            r"torch\.autograd(?:\.grad_mode)?\.(\w+_grad|set_grad_enabled|inference_mode)",
            r"torch.\1",
        ),
        (r"torch\.optim\.(?!lr_scheduler|swa_utils)[a-z_]+\.([A-Z]\w*)", r"torch.optim.\1"),
        (r"torch\.utils\.data\.[a-z_]+\.([A-Z]\w*)", r"torch.utils.data.\1"),
        (r"torch\.(?:functional|nn\.modules\.[a-z_]+)\.F(\..+)?", r"torch.nn.functional\1"),
        (r"torch\.functional\.(\w+)", r"torch.\1"),
        (
            r"(?:mmcv\.runner|mmengine\.model)[.a-z_]*\.(ModuleList|ModuleDict|Sequential)",
            r"torch.nn.\1",
        ),
        (r"(torch\.distributed\.fsdp)\.fully_sharded_data_parallel\.(\w+)", r"\1.\2"),
        (r"typing_extensions\.(\w+)", r"typing.\1"),
    ]
]


@lru_cache(maxsize=4096)
def canonical(name: str) -> str:
    """The one name that the analysis uses for something that can be imported in several ways."""
    for pattern, replacement in _ALIASES:
        if match := pattern.fullmatch(name):
            return match.expand(replacement)
    return name


HUGGING_FACE = ("transformers.", "diffusers.")
HUGGING_FACE_MODEL = re.compile(
    r"(transformers|diffusers)\.(.*\.)?(?!Model(?!Mixin)[A-Z]|DataCollator|TF|Flax)"
    r"(ModelMixin|AutoModel\w*|Autoencoder\w+"
    r"|[A-Z]\w*(Model(With[A-Z]\w+)?|For[A-Z]\w+|Encoder|Transformer|Backbone))"
    r"(?<!Output)(?<!Config)(\.\w+)?"
)
# Library classes and factories that give an nn.Module with trainable parameters.
LIBRARY_MODEL = re.compile(
    rf"{HUGGING_FACE_MODEL.pattern}|torchvision\.models\.(\w+\.)?[A-Za-z]\w*(?<!Weights)"
    r"|timm\.(models\.)?create_model|torch\.hub\.load|.*\.LightningModule"
)
# The bases of enumerations, whose calls look a member up.
ENUM = re.compile(
    r"(enum|aenum|strenum)\.\w+|transformers\.utils\.(generic\.)?ExplicitEnum"
    r"|lightning_utilities\.(core\.enums\.)?StrEnum"
)
OPTIMIZER = re.compile(
    r"torch\.optim\.[A-Z]\w*|.*\.(Adam\w*|SGD|Adafactor|Lion|Fused(Adam|SGD|LAMB))"
)

GRAD_MODES = frozenset({"no_grad", "inference_mode", "set_grad_enabled"})
# A function that mentions one of these may give a result without a graph.
GRAPH_CUTS = GRAD_MODES | {"detach", "data", "item", "numpy", "tolist"}
# functools' decorators that remember a result.
CACHES = frozenset({"cache", "lru_cache", "cached_property"})
# The context managers by which pytest and unittest expect an error.
EXPECTING_ERRORS = frozenset({"raises", "assertRaises", "assertRaisesRegex"})
# Methods whose result a framework backpropagates.
TRAINED_METHODS = frozenset({"forward", "training_step"})
# Calling one of these on something shows that it is a module.
MODULE_METHODS = frozenset({"parameters", "named_parameters", "train", "zero_grad"})
WRAPPERS = frozenset({
    "torch.nn.DataParallel", "torch.nn.parallel.DistributedDataParallel",
    "torch.distributed.fsdp.FullyShardedDataParallel", "apex.parallel.DistributedDataParallel",
})  # fmt: skip
# Operators that fold an operand into a matrix, which copies it only if its rows are not regular.
MATRIX_PRODUCTS = frozenset({"Linear", "linear", "matmul", "__matmul__"})
LOOK_UPS = frozenset({"Embedding", "embedding", "EmbeddingBag", "embedding_bag"})
# Modules have these methods too, and return themselves.
MOVES = frozenset(
    {"to", "cuda", "cpu", "xpu", "float", "double", "half", "bfloat16", "type", "share_memory"}
)
# Tensor methods that strings and containers have too.
BUILTIN_METHODS = frozenset({"split", "add", "sort", "values", "indices", "sub", "index", "count"})
# Methods of strings, which answer the same each time.
TEXT_QUESTIONS = frozenset({"find", "startswith", "endswith", "lower", "upper", "strip"})
# Tensor methods that arrays, data frames, images, plots or transforms have too.
ARRAY_METHODS = frozenset({
    "abs", "all", "any", "argmax", "argmin", "argsort", "clip", "clone", "conj", "cumprod",
    "cumsum", "diagonal", "diff", "div", "dot", "flatten", "max", "mean", "median", "min", "mul",
    "nonzero", "prod", "ravel", "repeat", "reshape", "resize", "round", "squeeze", "std", "sum",
    "swapaxes", "take", "trace", "transpose", "var", "view", "where", "log", "select", "gather",
    "scatter", "inverse",
})  # fmt: skip
# What these packages give need not be in the graph of their arguments.
NO_OPERATORS = ("torch.utils.", "torch.autograd.functional.")
# In-place methods whose twin without the underscore does something else.
NO_COPYING_TWIN = frozenset({"bernoulli_", "resize_", "resize_as_", "requires_grad_", "detach_"})
# In-place operations that give another result each time that they are repeated.
ACCUMULATING = frozenset(
    {"__iadd__", "__isub__", "__imul__", "__itruediv__", "add_", "sub_", "mul_", "div_", "pow_"}
)
# Functions that are false whenever a model trains eagerly.
FALSE_IN_TRAINING = frozenset({
    "torch.jit.is_scripting", "torch.jit.is_tracing", "torch.onnx.is_in_onnx_export",
    "torch.compiler.is_compiling", "torch.compiler.is_exporting", "torch._dynamo.is_compiling",
    "torch._C._get_tracing_state", "torchvision._is_tracing", "torch.is_inference_mode_enabled",
    "torch.overrides.has_torch_function", "torch.overrides.has_torch_function_unary",
    "torch.overrides.has_torch_function_variadic",
})  # fmt: skip
# Functions that give the same number throughout a run.
CONSTANT_NUMBERS = frozenset({
    "torch.cuda.device_count", "torch.accelerator.device_count", "torch.distributed.get_rank",
    "torch.distributed.get_world_size",
})  # fmt: skip
# Functions that give back their first argument, or something that behaves as it does.
TRANSPARENT = frozenset({
    "torch.compile", "torch.jit.script", "torch.jit.trace", "tqdm.tqdm", "tqdm.auto.tqdm",
    "tqdm.notebook.tqdm", "rich.progress.track", "torch.nn.SyncBatchNorm.convert_sync_batchnorm",
})  # fmt: skip
# After these, a layer's `weight` is computed from other parameters.
REPARAMETRIZATIONS = frozenset(
    f"torch.nn.utils.{prefix}{name}"
    for name in ("weight_norm", "spectral_norm")
    for prefix in ("", "parametrizations.", f"{name}.")
) | {"torch.nn.utils.parametrizations.orthogonal"}
