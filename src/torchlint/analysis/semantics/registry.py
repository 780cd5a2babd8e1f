"""The table of library functions that have a model of their own."""

from collections.abc import Callable

from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import Unknown, Value

Model = Callable[[Machine, Call], Value]
MODELS: dict[str, Model] = {}


def models(*names: str) -> Callable[[Model], Model]:
    """Make a function the model of these dotted names. A bare name is one of Python's builtins."""

    def register(model: Model) -> Model:
        for name in names:
            MODELS[name if "." in name else f"builtins.{name}"] = model
        return model

    return register


def first_argument(call: Call) -> Value:
    return call.positional[0] if call.positional else Unknown()
