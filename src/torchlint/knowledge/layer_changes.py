"""Library functions that change a model's layers after its constructor has made them."""

from torchlint.knowledge.names import REPARAMETRIZATIONS

# After these, a layer's `weight` may be gone, stale, or computed each time that it is read.
# A name that ends in a star stands for a whole package.
REWRITERS = (
    *sorted(REPARAMETRIZATIONS),
    "torch.nn.utils.parametrize.register_parametrization",
    "torch.nn.utils.prune.*",
    "torch.nn.utils.fusion.*",
    "torch.quantization.*",
    "torch.ao.*",
    "torch.distributed.fsdp.*",
    "torch.distributed._composable.*",
    "torch.distributed.tensor.parallel.*",
    "torch.distributed.algorithms._checkpoint.*",
    "torch.jit.freeze",
    "torch.jit.optimize_for_inference",
    "transformers.BitsAndBytesConfig",
    "accelerate.dispatch_model",
    "accelerate.load_checkpoint_and_dispatch",
    "auto_gptq.*",
    "awq.*",
    "bitsandbytes.nn.*",
    "fairscale.nn.*",
    "geotorch.*",
    "higher.*",
    "loralib.*",
    "minlora.*",
    "opacus.*",
    "optimum.*",
    "peft.*",
    "pytorch_quantization.*",
    "torchao.*",
)
# By these, code finds a model's layers without naming them.
LAYER_SEARCHES = frozenset(
    {"named_children", "named_modules", "get_submodule", "_modules", "getattr"}
)
# These hand out layers whatever they are called, so that code may run them one by one.
LAYER_WALKS = ("children", "named_children", "modules", "named_modules", "get_submodule")
# These set a layer or a parameter that no assignment names.
PATH_SETTERS = ("set_submodule", "__setattr__", "__delattr__")
# The functions and methods that leave the items of a Sequential or a ModuleList where they are.
CONTAINER_QUERIES = frozenset({
    "len", "enumerate", "zip", "reversed", "parameters", "named_parameters", "modules", "children",
    "state_dict", "load_state_dict", "train", "eval", "requires_grad_", "to", "cuda", "cpu",
    "items", "keys", "values", "get",
})  # fmt: skip
ITERATORS = frozenset({"enumerate", "zip", "reversed", "list", "tuple", "iter"})
PARAMETERS = ("torch.nn.Parameter", "torch.nn.parameter.Parameter")
OWN_PARAMETERS = frozenset({"weight", "bias"})  # of torch's layers
IDENTITY = "torch.nn.Identity"
HOOKS = (
    *("register_forward_hook", "register_forward_pre_hook"),
    *("register_module_forward_hook", "register_module_forward_pre_hook"),
)
