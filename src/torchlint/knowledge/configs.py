"""The libraries by which programs read their configurations and build objects from them."""

import re

_YAML = ("load", "safe_load", "full_load", "unsafe_load")
_MM_CONFIGS = ("mmcv", "mmcv.utils", "mmengine", "mmengine.config")
# With the language that each reads. Those for Python go by the file's suffix.
LOADERS = {
    **{f"yaml.{name}": "yaml" for name in _YAML},
    "omegaconf.OmegaConf.load": "yaml",
    **dict.fromkeys(("json.load", "json.loads"), "json"),
    **{f"{m}.{name}": "toml" for m in ("tomllib", "tomli", "toml") for name in ("load", "loads")},
    **{f"{package}.Config.fromfile": "python" for package in _MM_CONFIGS},
    "runpy.run_path": "python",
}
# These give a mapping back with the same content, whose keys may also be read as attributes.
WRAPPERS = (
    *("easydict.EasyDict", "addict.Dict", "attrdict.AttrDict", "box.Box", "dotmap.DotMap"),
    *("munch.Munch", "munch.munchify", "munch.Munch.fromDict", "ml_collections.ConfigDict"),
    *(f"omegaconf.OmegaConf.{name}" for name in ("create", "to_container", "to_object")),
    "omegaconf.DictConfig",
)
NAMESPACES = ("argparse.Namespace", "types.SimpleNamespace")
# Their `build` takes the class's name from the key "type".
REGISTRIES = (
    *("mmcv.utils.Registry", "mmengine.Registry", "mmengine.registry.Registry"),
    *("fvcore.common.registry.Registry", "detectron2.utils.registry.Registry"),
)
BUILDERS = (
    "mmcv.utils.build_from_cfg",
    "mmengine.build_from_cfg",
    "mmengine.registry.build_from_cfg",
)
# A number to OmegaConf, and a text to PyYAML.
EXPONENT = re.compile(r"[-+]?[\d.]+[eE][-+]?\d+")
