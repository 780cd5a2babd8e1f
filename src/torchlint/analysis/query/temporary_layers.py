"""Layers that a forward makes and does not keep."""

from collections.abc import Iterator

from torchlint.analysis.model.events import Invocation, Load
from torchlint.analysis.model.values import Instance
from torchlint.analysis.query.callees import library_name, receiver
from torchlint.analysis.query.queries import contents, has_parameters, holders
from torchlint.analysis.query.timeline import Timeline


def calls_of_temporary_layers(timeline: Timeline) -> Iterator[tuple[Invocation, Instance]]:
    """The calls of torch's layers whose weights are new, and stay as they were drawn."""
    calls = timeline.journal.all(Invocation)
    found = [(c, c.callee) for c in calls if type(c.callee) is Instance and _is_temporary(c.callee)]
    if not found:
        return
    # Any of these may give a layer weights, as is done for a fixed filter.
    read = {load.owner for load in timeline.journal.all(Load)}
    touched = {receiver(c) for c in timeline.calls(".load_state_dict", ".parameters", ".apply")}
    for call in calls:
        if library_name(call) != "torch.nn.Sequential":
            touched.update(call.call.values())
    for call, layer in found:
        if not layer.stores and layer not in read and touched.isdisjoint(holders(layer)):
            yield call, layer


def _is_temporary(layer: Instance) -> bool:
    made, forward = layer.made, layer.made.frame.forward
    if layer.cls or layer.children or not forward or not made.is_checked or made.in_constructor:
        return False
    around = list(holders(layer))
    if not has_parameters(layer) or any(type(h) is not Instance or h.cls for h in around):
        return False
    attributes = forward.receiver.attributes.values() if type(forward.receiver) is Instance else ()
    return not any(part in around for value in attributes for part in contents(value))
