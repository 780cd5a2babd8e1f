"""Traces a Python that a traced command has started, such as a rank of torchrun.

This folder is first on PYTHONPATH. That Python need not have torchlint installed, and must see no
other package of the environment that has.
"""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec


def _load(name: str, folders: "list[str]") -> None:
    spec = PathFinder.find_spec(name, folders)
    if spec and spec.loader:
        sys.modules[name] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


_here = os.path.dirname(__file__)
sys.path[:] = [folder for folder in sys.path if folder != _here]
# Any other module of this name is hidden by this one.
_load("sitecustomize", sys.path)
if sys.version_info >= (3, 10):  # noqa: UP036
    if "torchlint" not in sys.modules:
        _load("torchlint", [os.path.dirname(os.path.dirname(os.path.dirname(_here)))])
    from torchlint.trace.process import follow_inherited_plan

    follow_inherited_plan()
else:
    sys.stderr.write("torchlint: tracing needs Python 3.10 or later\n")
