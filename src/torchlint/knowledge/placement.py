"""The names of dtypes and devices. What each operator does with them is in the operator table."""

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
