"""Entering autocast, inference mode and a default device, by a `with` or by a decorator."""

from torchlint.analysis.model.logic import TRUE
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.placement import Autocast, Region
from torchlint.analysis.model.places import Call, Place
from torchlint.analysis.model.values import (
    External,
    Function,
    GradMode,
    Unknown,
    Value,
    options_of,
)
from torchlint.analysis.semantics import casts, forms
from torchlint.analysis.semantics.conditions import constant, truth
from torchlint.ir import nodes
from torchlint.knowledge import placement as facts

_PERHAPS = Autocast("autocast", mode=None)


def inside(m: Machine, manager: Value, node: nodes.Node) -> Region:
    if type(manager) is GradMode and manager.is_inference:
        return m.region._replace(inference=None if m.possible(manager.enabled) else m.here(node))
    if type(manager) is Unknown and casts.is_device(manager):
        return m.region._replace(device=manager)
    if type(manager) is Unknown and manager.origin in facts.AUTOCASTS and manager.call:
        return m.region._replace(autocast=_autocast(m, manager.origin, manager.call))
    if any(map(_may_be_autocast, (option for _, option in options_of(manager)))):
        return m.region._replace(autocast=_PERHAPS)
    return m.region


def _may_be_autocast(manager: Value) -> bool:
    """Whether a context manager is a framework's `autocast()`, or is up to the caller."""
    return type(manager) is Unknown and (not manager.origin or manager.origin.endswith("autocast"))


def _autocast(m: Machine, name: str, call: Call) -> Autocast:
    arguments = forms.bind(m, facts.AUTOCASTS[name], call)
    enabled = truth(m, arguments["enabled"]) if "enabled" in arguments else TRUE
    if not m.possible(enabled):
        return Autocast("", mode=0)
    device = constant(m, arguments.get("device_type")) or name.split(".")[1]
    mode = facts.AUTOCAST_MODES.get(str(device))
    given = arguments.get("dtype")
    dtype = facts.DTYPES.get(given.name) if type(given) is External else None
    if given is None and mode:
        dtype = facts.AUTOCAST_DTYPES[mode]
    if not dtype or call.more_keywords or not m.certain(enabled):
        return _PERHAPS
    return Autocast(dtype, mode, call.place)


def decorated(m: Machine, function: Function, place: Place) -> Region:
    """The region that a function's body runs in."""
    region = m.region
    for node in function.node.decorators:
        name = getattr(getattr(node, "function", node), "name", "")
        if name == "inference_mode" and not getattr(node, "arguments", ()):
            region = region._replace(inference=place)
        elif name in ("autocast", "custom_fwd"):
            region = region._replace(autocast=_PERHAPS)
    return region
