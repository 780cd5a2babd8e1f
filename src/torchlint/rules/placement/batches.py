"""Whether a DataLoader's batches are on the CPU. A dataset may keep its tensors on a GPU."""

from functools import cached_property

from torchlint.analysis.model.events import Journal
from torchlint.analysis.model.placement_events import Mixture
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import (
    NONE,
    Bound,
    Const,
    Function,
    Instance,
    Unknown,
    Value,
)
from torchlint.analysis.query import moves, queries
from torchlint.analysis.semantics import casts, losses
from torchlint.ir import nodes
from torchlint.knowledge import placement, training

# Each of these is True or False if the source shows it, and None otherwise.
OnCpu = bool | None


class Batches:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def are_on_cpu(self, loader: Value | None, use: Mixture) -> bool:
        if type(loader) is not Unknown or not (call := loader.call):
            return False
        collate = call.keywords.get("collate_fn", NONE)
        # What a function of one's own collates may be numbers, which no layer or loss takes.
        takes_tensors = use.operation[:1].isupper() or losses.is_criterion(use.operation)
        if collate is not NONE and (not takes_tensors or loader in self._tested):
            return False
        shown = _all([call.get(0, "dataset") or Unknown(), collate])
        if shown is False:
            return False
        return bool(shown and not call.more_keywords) or _has_workers(call) or loader in self._moved

    @cached_property
    def _tested(self) -> set[Value]:
        """What the values come from whose type some code asks for. They may be lists."""
        return {
            parent
            for value, questions in self._journal.questions.items()
            if any(
                type(question) is tuple and question[0] == "isinstance" for question in questions
            )
            for parent in queries.with_parents(value)
        }

    @cached_property
    def _moved(self) -> set[Value]:
        """What the values come from that some code moves to a device."""
        return {
            parent
            for move, value in moves.transfers(self._journal, "cuda", "to")
            if not any(casts.is_dtype(given) for _, given in (move.place.inputs or [])[1:])
            for option in queries.alternatives(value)
            for parent in queries.with_parents(option)
        }


def _has_workers(loader: Call) -> bool:
    """Forked workers cannot use a GPU, and only the CPU's memory can be pinned."""
    options = (loader.keywords.get(name, NONE) for name in ("num_workers", "pin_memory"))
    return any(type(given) is not Const or given.value for given in options)


def _all(sources: list[Value]) -> OnCpu:
    found = {_is_on_cpu(option) for source in sources for option in queries.alternatives(source)}
    return False if False in found else None if None in found else True


def _is_on_cpu(source: Value) -> OnCpu:
    """Whether a dataset, what it is made of or a function that collates gives CPU tensors."""
    match source:
        case Const():
            return True
        case Function():
            return not _mentions_device(source.node)
        case Bound():
            return not _mentions_device(source.function.node)
        case Instance(cls=cls) if cls:
            given = [value for _, value in (source.made.inputs or [])[1:]]
            return not any(_mentions_device(base.node) for base in cls.project_mro) and all(
                queries.placement_of(tensor).device in ("", "default", "cpu")
                for value in given
                for tensor in queries.tensors(value)
            )
        case Unknown(call=Call() as call) if source.origin.startswith("torch.utils.data."):
            is_plain = source.origin == training.TENSOR_DATASET
            return _all(call.values() if is_plain else [call.get(0, "dataset") or Unknown()])
        case Unknown() if source.origin.startswith("torchvision.datasets."):
            return True
        case Unknown(parent=Unknown() as whole, name=""):
            return _is_on_cpu(whole)  # a part of `random_split`
    tensor = queries.tensor_of(source)
    if not (tensor and tensor.storage.is_tensor):
        return None
    own = queries.placement_of(tensor)
    return own.device in ("default", "cpu") if own.device or own.device_from else None


def _mentions_device(code: nodes.Node) -> bool:
    moves = (
        call for call in nodes.find(nodes.Call, code) if nodes.last_name(call.function) == "to"
    )
    return not nodes.names_in(code).isdisjoint(("cuda", "device")) or any(
        f"torch.{nodes.last_name(given.value)}" not in placement.DTYPES
        for call in moves
        for given in call.arguments[:1]
    )
