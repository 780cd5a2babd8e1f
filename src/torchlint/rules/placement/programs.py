"""What programs do with their models' devices and dtypes, as facts for the rules of this family.

A fact is about a class where the model is in sight. Otherwise it is about each of the project's
files that the program has run.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Invocation, Operation
from torchlint.analysis.model.placement import HALVES
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Builtin, Class, External, Instance, Unknown
from torchlint.analysis.query import callees, moves, queries, statements
from torchlint.core.diagnostics import Fact, Hold
from torchlint.ir import nodes
from torchlint.knowledge import placement, saved_files
from torchlint.knowledge.placement import DEVICES
from torchlint.project.layout import is_test
from torchlint.rules.context import Context
from torchlint.rules.facts import about, about_program

MOVES, BUILDS_ON_DEVICE = "moves something to a GPU", "builds on a device"
CASTS_TO_HALF, CASTS_TO_DOUBLE = "casts to half precision", "casts to float64"
_CASTS = {**dict.fromkeys(HALVES, CASTS_TO_HALF), "float64": CASTS_TO_DOUBLE}


def devices(context: Context) -> Iterator[Fact]:
    journal, methods = context.journal, ("to", "cuda", "xpu")
    calls = callees.calls(journal, *(f".{name}" for name in methods))
    operations = [event for event in journal.all(Operation) if event.name in methods]
    if any(moves.may_move_to_gpu(event.place) for event in (*calls, *operations)):
        yield from about_program(context, MOVES)
    if any(map(_enters_device, callees.calls(journal, "torch.device"))):
        yield from about_program(context, BUILDS_ON_DEVICE)


def casts(context: Context) -> Iterator[Fact]:
    methods = (".half", ".bfloat16", ".double", ".to", ".type", ".from_pretrained")
    seen = set()
    for call in callees.calls(context.journal, *methods):
        model = callees.receiver(call)
        for kind in _casts_by(call):
            if (kind, model) in seen:
                continue
            seen.add((kind, model))
            if type(model) is Class:  # it loads a model whose parts are not built
                yield about(kind, model)
                yield from about_program(context, kind)
            elif type(model) is Instance:
                yield from (about(kind, cls) for cls in _classes_in(model))
            elif type(model) is Unknown and _may_be_own_model(model):
                yield from about_program(context, kind)


def done_to(kind: str, place: Place) -> list[Fact]:
    """The facts by which a program does this to the outermost model that runs a place."""
    models = (caller.receiver for caller in place.stack() if caller.in_forward)
    classes = [model.cls for model in models if type(model) is Instance and model.cls]
    return [*(about(kind, cls) for cls in classes[:1]), Fact(kind, place.module.source.path)]


def unless_moved(context: Context, place: Place) -> Hold | None:
    """The hold on a finding that matters only once the model that runs a place is on a GPU."""
    if hold := under_default_device(context):
        return hold
    around = context.surroundings
    uses_gpus = around.files_with_attribute("cuda", "call") or around.files_using(
        *placement.MOVERS, *placement.GPU_QUESTIONS, kinds=("call", "subclass")
    )
    # A test's own model runs only where that test puts it.
    if uses_gpus and not is_test(place.module.source.path):
        return None
    cause = "no program is seen to move the model to a GPU"
    return Hold(DEVICES, cause, unless=(Fact(MOVES, place.module.source.path),))


def unless_certain(source: Place, use: Place) -> Hold | None:
    """The hold on a finding unless the device that `source` gave is sure to last until `use`.

    Without a program, the flags and the order of calls that decide a device are guesses. They
    matter once the tensor has outlived the function, or the forward, that gave it its device.
    """
    if is_test(source.module.source.path):
        return Hold(DEVICES, "a test chooses the device", "code")
    stack = use.stack()
    is_run = use.in_script and not is_test(stack[0].module.source.path)
    is_near = any(map(source.shares_call_with, stack)) or source.beside(use).in_forward
    if is_run or is_near or source.function is None:
        return None
    return Hold(DEVICES, "no program is seen to bring the tensor there", "code")


def under_default_device(context: Context) -> Hold | None:
    is_set = context.surroundings.files_using(*placement.DEFAULT_DEVICE_SETTERS, kinds=("call",))
    return Hold(DEVICES, "the project sets a default device") if is_set else None


def under_default_dtype(context: Context) -> Hold | None:
    is_set = context.surroundings.files_using(*placement.DEFAULT_DTYPE_SETTERS, kinds=("call",))
    return Hold("dtypes", "the project sets a default dtype") if is_set else None


def _enters_device(call: Invocation) -> bool:
    """Whether a call is `with torch.device(...)`, which may be around a model's making."""
    is_meta = any(getattr(given, "value", "") == "meta" for given in call.call.values())
    parents = statements.ancestors(call.place)[:1]
    return not is_meta and any(type(parent) is nodes.With for parent in parents)


def _casts_by(call: Invocation) -> set[str]:
    name, given = callees.name(call), call.call.values()
    if name == "from_pretrained":
        given = [v for key, v in call.call.keywords.items() if key in ("dtype", "torch_dtype")]
        if any(type(value) is not External for value in given):
            return {CASTS_TO_HALF}  # the checkpoint or the user chooses
    elif type(call.callee) is not Builtin:
        return set()
    options = [option for value in given for option in queries.alternatives(value)]
    named = [f"torch.{name}", *(option.name for option in options if type(option) is External)]
    return {_CASTS[dtype] for each in named if (dtype := placement.DTYPES.get(each)) in _CASTS}


def _classes_in(model: Instance) -> set[Class]:
    """The classes of a module and of its parts, with their bases."""
    classes = (part.cls for part in queries.modules_in(model) if part.cls)
    return {base for cls in classes for base in cls.project_mro or [cls]}


def _may_be_own_model(value: Unknown) -> bool:
    """Whether a value is used as a module, and is neither a library's nor part of another."""
    network = value.network
    if network is None or type(network.parent) is Instance:
        return False
    is_module = network.is_called or network.is_confirmed or network.mode is not None
    return is_module and value.origin in ("", *saved_files.LOADS)
