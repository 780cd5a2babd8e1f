"""What `torch.load` refuses, and what changes the keys of a state dict. Tests hold it to torch."""

import re

SAVES = ("torch.save", "torch.serialization.save")
LOADS = ("torch.load", "torch.serialization.load")
KEYWORD_SINCE, SAFE_SINCE = (1, 13), (2, 6)
ALLOWING = ("torch.serialization.add_safe_globals", "torch.serialization.safe_globals")
# With this in the environment, a load that is given no `weights_only` accepts anything.
LIFTING_VARIABLE = "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"
# Calls that give a path or open a file, each with the position of the argument that ends the path.
PATH_ARGUMENTS = {
    **dict.fromkeys(("os.path.join", "pathlib.Path"), -1),
    **dict.fromkeys(("builtins.open", "builtins.str", "os.path.abspath", "os.path.expanduser"), 0),
}
# Calls that fetch a file, which the project then has not written itself.
DOWNLOADS = frozenset({
    "torch.hub.download_url_to_file", "torchvision.datasets.utils.download_url",
    "torchvision.datasets.utils.download_file_from_google_drive", "urllib.request.urlretrieve",
    "huggingface_hub.hf_hub_download", "huggingface_hub.snapshot_download", "gdown.download",
    "wget.download", "gdown.cached_download", "cached_path.cached_path",
    "modelscope.snapshot_download",
    "basicsr.utils.download_util.load_file_from_url", "timm.models.hub.download_cached_file",
    "transformers.utils.cached_file", "requests.get", "httpx.get", "urllib.request.urlopen",
})  # fmt: skip
# These return a path in their own cache, unless they are given a `local_dir`.
CACHED_DOWNLOADS = frozenset(
    {"huggingface_hub.hf_hub_download", "huggingface_hub.snapshot_download"}
)
# Calls that run a command, and the programs that download.
SHELLS = ("os.system", "subprocess.run", "subprocess.call", "subprocess.check_call")
DOWNLOADER = re.compile(r"\b(wget|curl|gdown|aria2c)\b")

# Calls whose result `weights_only=True` refuses.
REFUSED = frozenset({
    "argparse.Namespace", "types.SimpleNamespace", "pathlib.Path", "collections.defaultdict",
    "collections.deque", "datetime.datetime.now", "numpy.array", "numpy.asarray", "numpy.zeros",
    "numpy.ones", "numpy.stack", "numpy.concatenate", "numpy.mean", "numpy.average",
    "numpy.median", "numpy.std", "numpy.random.get_state", "omegaconf.OmegaConf.create",
    "omegaconf.OmegaConf.load", "omegaconf.OmegaConf.merge", "easydict.EasyDict",
    "yacs.config.CfgNode", "ml_collections.ConfigDict",
})  # fmt: skip
REFUSED_METHODS = frozenset({"parse_args", "numpy"})
OPTIMIZERS = "torch.optim."
REFUSED_CONSTANTS = frozenset({"torch.__version__"})
# A call of such a class makes a plain dict.
TYPED_DICT = "typing.TypedDict"

COMPILE = "torch.compile"
# What each wrapper puts before the keys of its model, which is also the attribute that holds it.
PREFIXES = {
    COMPILE: "_orig_mod",
    "torch.nn.DataParallel": "module",
    "torch.nn.parallel.DistributedDataParallel": "module",
    "apex.parallel.DistributedDataParallel": "module",
}
# The methods of accelerate and Fabric that may put a wrapper around a model.
WRAPPING_METHODS = frozenset({"prepare", "prepare_model", "setup", "setup_module"})
MODEL_BUILDERS = ("torchvision.models.", "timm.create_model")
# A tensor and a dict have none of these.
MODULE_METHODS = frozenset({
    "eval", "train", "state_dict", "load_state_dict", "parameters", "named_parameters", "modules",
})  # fmt: skip
# It expects the keys of the plain model, whatever wraps the one that it is given.
SET_STATE = "torch.distributed.checkpoint.state_dict.set_model_state_dict"
# These leave the keys of a dict as they are.
READING_METHODS = frozenset({"load_state_dict", "keys", "get"})
READING_FUNCTIONS = frozenset(
    {SET_STATE, *SAVES, *(f"builtins.{name}" for name in ("print", "len", "isinstance"))}
)
# A class with one of these methods, or a project that calls one of the hooks, may change keys.
KEY_METHODS = ("state_dict", "load_state_dict", "_load_from_state_dict", "_save_to_state_dict")
KEY_HOOKS = (
    *("register_state_dict_post_hook", "register_load_state_dict_pre_hook"),
    *("_register_state_dict_hook", "_register_load_state_dict_pre_hook"),
)
