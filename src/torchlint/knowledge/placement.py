"""The names of dtypes and devices. What each operator does with them is in the operator table."""

import re

_ALIASES = {
    "float": "float32", "double": "float64", "half": "float16", "long": "int64", "int": "int32",
    "short": "int16",
}  # fmt: skip
DTYPES = {
    f"torch.{name}": _ALIASES.get(name, name)
    for name in (*_ALIASES, *_ALIASES.values(), "bfloat16", "bool", "int8", "uint8")
}
# Methods that move a tensor or a module to the device that they are named after.
DEVICE_METHODS = frozenset({"cpu", "cuda", "xpu"})
# Factories whose dtype is that of these arguments.
TYPED_BY_VALUES = {
    "arange": ("start", "end", "step"),
    "full": ("fill_value",),
    "tensor": ("data",),
    "as_tensor": ("data",),
    "from_numpy": ("arrays",),
}
# The parameters of each spelling, and by device the mode and its usual lower precision.
AUTOCASTS = {
    **dict.fromkeys(("torch.autocast", "torch.amp.autocast"), ("device_type", "dtype", "enabled")),
    **dict.fromkeys(("torch.cuda.amp.autocast", "torch.cpu.amp.autocast"), ("enabled", "dtype")),
}
AUTOCAST_MODES = {"cpu": 1, "cuda": 2}
AUTOCAST_DTYPES = {1: "bfloat16", 2: "float16"}
# NumPy's functions that make an array of a tensor, and those that do of a list of tensors.
TO_ARRAY = frozenset({"numpy.array", "numpy.asarray"})
OF_LISTS = frozenset(f"numpy.{name}" for name in (
    "sum", "mean", "average", "std", "median", "max", "min", "stack", "concatenate", "vstack",
    "hstack",
))  # fmt: skip
# The functions that make an array of their first arguments, each with the number of those.
CONVERTING = {
    **dict.fromkeys(TO_ARRAY | OF_LISTS, 1),
    **{f"numpy.{name}": 1 for name in (
        "abs", "absolute", "asanyarray", "ascontiguousarray", "ceil", "copy", "corrcoef", "cos",
        "count_nonzero", "diff", "exp", "expand_dims", "float32", "float64", "floor", "histogram",
        "int32", "int64", "isfinite", "isinf", "isnan", "linalg.norm", "log", "log10", "log1p",
        "log2", "nanmean", "percentile", "quantile", "sign", "sin", "sort", "sqrt", "square",
        "tanh", "uint8", "unique", "where", "zeros_like",
    )},
    **{f"numpy.{name}": 2 for name in (
        "add", "allclose", "append", "divide", "dot", "equal", "isclose", "logical_and",
        "logical_or", "matmul", "maximum", "minimum", "multiply", "power", "save", "savetxt",
        "subtract", "testing.assert_allclose", "testing.assert_almost_equal",
        "testing.assert_array_almost_equal", "testing.assert_array_equal",
    )},
    **{f"sklearn.metrics.{name}": 2 for name in (
        "accuracy_score", "average_precision_score", "classification_report", "confusion_matrix",
        "f1_score", "mean_absolute_error", "mean_squared_error", "precision_recall_curve",
        "precision_score", "r2_score", "recall_score", "roc_auc_score", "roc_curve",
    )},
    **{f"matplotlib.pyplot.{name}": 2 for name in ("bar", "plot", "scatter")},
    **{f"matplotlib.pyplot.{name}": 1 for name in ("hist", "imshow")},
}  # fmt: skip
# NumPy's functions that make an array of the shape that they are given.
OF_A_SHAPE = frozenset(f"numpy.{name}" for name in ("zeros", "ones", "empty", "full"))
ARRAY = re.compile(r"numpy\.(as)?array(\.(copy|astype|reshape|transpose))*")
_DRAWS = ("rand", "randn", "random", "random_sample", "normal", "standard_normal", "uniform")
# NumPy's functions that give float64, each with the position of its `dtype`.
FLOAT64_ARRAYS = {
    **dict.fromkeys(("numpy.zeros", "numpy.ones", "numpy.empty", "numpy.identity"), 1),
    **dict.fromkeys(("numpy.loadtxt", "numpy.genfromtxt"), 1),
    **{"numpy.eye": 3, "numpy.linspace": 5, "numpy.logspace": 5},
    **{f"numpy.random.{name}": -1 for name in _DRAWS},
}
# After one of these, a tensor that is made without a device or a dtype may have any.
DEFAULT_DEVICE_SETTERS = ("torch.set_default_device", "torch.set_default_tensor_type")
DEFAULT_DTYPE_SETTERS = ("torch.set_default_dtype", "torch.set_default_tensor_type")
# Libraries that move a model to the GPU themselves.
MOVERS = (
    "transformers.Trainer", "transformers.Seq2SeqTrainer", "accelerate.Accelerator",
    "torch.nn.DataParallel", "torch.nn.parallel.DistributedDataParallel", "deepspeed.initialize",
    "lightning.Trainer", "lightning.pytorch.Trainer", "pytorch_lightning.Trainer",
    "lightning.Fabric", "lightning.fabric.Fabric",
)  # fmt: skip
# Only a program that is meant for a GPU calls these.
GPU_QUESTIONS = tuple(
    f"torch.cuda.{name}"
    for name in ("is_available", "device_count", "current_device", "set_device")
)
RANDOM_FACTORIES = frozenset({"rand", "randn", "randint", "randperm", "normal"})
# Factories that take no `device=`, by the ends of their names.
DEVICELESS_FACTORIES = ("from_numpy", "Tensor", "type")
CPU_TYPE = re.compile(r"torch\.[A-Z][a-z]+Tensor")
# The only operators in which an empty placeholder meets real data, and must be on its device.
CONCATENATIONS = frozenset({"cat", "concat", "concatenate", "hstack", "vstack"})
# A packed sequence's lengths are on the CPU, wherever its data is.
PADDING_WITH_LENGTHS = ("torch.nn.utils.rnn.pad_packed_sequence",)
# The arguments of a loss's constructor that must be on the device of its input.
LOSS_WEIGHTS = ("weight", "pos_weight")
ATTRIBUTES_ON_CPU = frozenset({"batch_sizes"})
# Attributes by which code asks which device is in use.
DEVICE_TESTS = frozenset({"cuda", "is_cuda"})
DEVICE_NAME = re.compile(r"(cpu|cuda|mps|xpu)(:\d+)?")
# Class attributes that name the layers which `from_pretrained` leaves in float32.
KEPT_IN_FLOAT32 = frozenset({"_keep_in_fp32_modules", "_keep_in_fp32_modules_strict"})

DEVICES = "devices"  # the subject of findings that are held back
# These run a model on example inputs.
EXPORTERS = ("torch.onnx.export", "torch.jit.trace", "torch.export.export")
