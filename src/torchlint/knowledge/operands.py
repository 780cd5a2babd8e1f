"""What shows that a value is a tensor, whatever else its function may be given."""

from torchlint.knowledge import names

TENSOR_TYPES = frozenset({"Tensor", "FloatTensor", "LongTensor", "BoolTensor", "IntTensor"})
VIEW_PROPERTIES = frozenset({"data", "T", "mT", "H", "mH", "real", "imag"})
# Operands that no operator lets be None.
REQUIRED = frozenset({
    "input", "input1", "input2", "other", "target", "index", "src", "tgt", "memory", "mat2", "vec",
    "x", "x1", "x2", "left", "right", "batch1", "batch2", "query", "key", "value",
})  # fmt: skip
# Layers that give what they are given: anything at all, or a PackedSequence.
TAKE_OTHER_DATA = frozenset({"torch.nn.Identity", "torch.nn.RNN", "torch.nn.GRU", "torch.nn.LSTM"})
# Tensor methods that arrays, data frames, batches or a PackedSequence have too.
SHARED_METHODS = names.ARRAY_METHODS | names.BUILTIN_METHODS | names.MOVES | {
    "item", "tolist", "pin_memory", "long", "int", "short", "char", "byte", "put", "pow", "mode",
    "quantile", "unique", "eq", "ne", "lt", "le", "gt", "ge", "multiply", "divide", "subtract",
}  # fmt: skip
# Libraries whose tensors have a `numpy` method, and no `detach`.
OTHER_TENSORS = ("tensorflow.*",)
# Their results may share the memory of an array.
SHARING_FACTORIES = frozenset({"from_numpy", "as_tensor", "asarray", "frombuffer", "from_dlpack"})
# Decorators that keep no result of their function.
PLAIN_DECORATORS = frozenset({
    "staticmethod", "classmethod", "property", "override", "no_grad", "enable_grad", "autocast",
    "script", "compile", "export", "ignore", "custom_fwd",
})  # fmt: skip
# These give a tensor or, with one more argument, a tuple.
TUPLE_WITH_DIM = frozenset({"max", "min", "median", "nanmedian", "unique", "where", "nonzero"})
