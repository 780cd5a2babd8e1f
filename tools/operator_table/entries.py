"""Turns catalogue entries into the table's operators and layers."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from tools.operator_table.forms import derive_forms, run_trials
from tools.operator_table.probe import Subject
from tools.operator_table.samples import Arguments, Sample, Split, expand, recipes, template
from torchlint.knowledge.operators import Constant, Form, Kind, Layer, Operator, Weight

# Constructor arguments that add weights when true.
WEIGHT_SWITCHES = (
    "bias", "affine", "elementwise_affine", "track_running_stats", "bidirectional", "add_bias_kv",
    "head_bias", "proj_size",
)  # fmt: skip


@dataclass(frozen=True)
class Overload:
    """Sample calls of one function. For a built-in, their order gives the signature."""

    name: str
    arguments: Arguments
    keyword_only: tuple[str, ...] = ()
    variadic: str | None = None
    # For what no sample can show, such as a sequence's length or a move between devices.
    returns: Kind | None = None


@dataclass(frozen=True)
class LayerSamples:
    name: str
    constructor: Arguments
    forward: Arguments = field(default_factory=dict)
    # Constructor arguments that replace weights by others.
    replacing: tuple[str, ...] = ()


def resolve(name: str) -> Any:
    """The object that a key of the table names, or None."""
    found: object = torch
    for part in name.removeprefix("torch.").split("."):
        found = getattr(found, part, None)
    return found


def probe_operator(overloads: list[Overload]) -> Operator:
    forms: list[Form] = []
    defaults: dict[str, Constant] = {}
    for overload in overloads:
        signature = _python_signature(overload.name)
        if signature:
            parameters = _positional(signature)
            defaults |= _constant_defaults(signature)
        else:
            parameters = tuple(
                f"*{name}" if name == overload.variadic else name
                for name in overload.arguments
                if name not in overload.keyword_only
            )
            defaults |= {
                name: value.values[0]
                for name, value in overload.arguments.items()
                if isinstance(value, Split)
                and value.values[1:]
                and isinstance(value.values[0], Constant)
            }
        forms += _probe_overload(overload, parameters)
    # An argument that is tested for absence must not be filled in.
    conditions = [item for form in forms for item in form.when.items()]
    mentioned = {name for name, _ in conditions} - {n for n, v in conditions if "<absent>" in v}
    return Operator(tuple(forms), {name: v for name, v in defaults.items() if name in mentioned})


def probe_layer(samples: LayerSamples) -> Layer:
    kind = resolve(samples.name)
    signature = _constructor_signature(kind)
    weights = _weights(samples, signature)
    names = tuple(f"self.{weight.name}" for weight in weights)

    def prepare(sample: Sample) -> Subject:
        module = _instantiate(samples, sample)
        tensors = {f"self.{name}": tensor for name, tensor in _own_tensors(module).items()}
        for parameter in module.parameters():
            parameter.requires_grad_(False)
        return Subject(
            lambda given: module(
                **{name: given[name] for name in samples.forward if name in given}
            ),
            {name: tensor for name, tensor in tensors.items() if name in names},
            module,
        )

    forms: tuple[Form, ...] = ()
    if samples.forward:
        trials = run_trials(samples.name, _layer_samples(samples), prepare)
        forms = derive_forms(trials, _positional(inspect.signature(kind.forward))[1:], names)
    return Layer(
        constructor=_positional(signature),
        defaults=_constant_defaults(signature),
        weights=weights,
        bases=tuple(
            f"torch.nn.{base.__name__}"
            for base in kind.__mro__[1:]
            if base in vars(torch.nn).values()
        ),
        forms=forms,
    )


def _probe_overload(overload: Overload, parameters: tuple[str, ...]) -> tuple[Form, ...]:
    function = resolve(overload.name)
    if not callable(function):
        function = function.__get__

    def caller(limit: int) -> Callable[[Arguments], object]:
        def call(arguments: Arguments) -> object:
            keywords: dict[str, Any] = dict(arguments)
            positional: list[object] = []
            for name in parameters[:limit]:
                if name.lstrip("*") not in keywords:
                    break
                value = keywords.pop(name.lstrip("*"))
                positional += value if name.startswith("*") else [value]
            return function(*positional, **keywords)

        return call

    subject = Subject(caller(len(parameters)))
    trials = run_trials(overload.name, expand(overload.arguments), lambda _: subject)
    # Operators take no keywords, and the names of einsum's operands are the table's own.
    if not (overload.variadic or overload.name.endswith(("__", ".einsum"))):
        # Probing passed arguments by position; this proves their names.
        by_keyword = caller(1 if overload.name.startswith("Tensor.") else 0)
        fullest = max((trial.sample for trial in trials), key=lambda sample: len(sample.arguments))
        try:
            by_keyword(_materialize(fullest))
        except TypeError as error:
            raise ValueError(f"{overload.name} has other keywords: {error}") from error
    return derive_forms(trials, parameters, returns=overload.returns)


def _materialize(sample: Sample) -> dict[str, object]:
    arguments = dict(sample.arguments)
    for name, value in sample.arguments.items():
        if tensors := tuple(template(recipe, sample.rank).clone() for recipe in recipes(value)):
            arguments[name] = tensors if isinstance(value, tuple) else tensors[0]
    return arguments


def _python_signature(name: str) -> inspect.Signature | None:
    function = resolve(name)
    if not inspect.isfunction(function) or name.endswith("__"):
        return None
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # it wraps a built-in
        return None
    if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters):
        return None
    if name.startswith("Tensor."):
        parameters[0] = parameters[0].replace(name="input")
    return inspect.Signature(parameters)


def _constructor_signature(kind: type[torch.nn.Module]) -> inspect.Signature:
    if kind in (torch.nn.RNN, torch.nn.LSTM, torch.nn.GRU):
        # These take *args and pass them on after the mode; RNN takes one out for itself.
        parameters = list(inspect.signature(torch.nn.RNNBase).parameters.values())[1:]
        if kind is torch.nn.RNN:
            parameters.insert(3, parameters[2].replace(name="nonlinearity", default="tanh"))
        if kind is not torch.nn.LSTM:
            parameters = [parameter for parameter in parameters if parameter.name != "proj_size"]
        return inspect.Signature(parameters)
    return inspect.signature(kind)


def _positional(signature: inspect.Signature) -> tuple[str, ...]:
    return tuple(
        f"*{name}" if parameter.kind is parameter.VAR_POSITIONAL else name
        for name, parameter in signature.parameters.items()
        if parameter.kind not in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD)
    )


def _constant_defaults(signature: inspect.Signature) -> dict[str, Constant]:
    return {
        name: parameter.default
        for name, parameter in signature.parameters.items()
        if isinstance(parameter.default, Constant)
    }


def _layer_samples(samples: LayerSamples) -> list[Sample]:
    return list(expand({**samples.forward, **samples.constructor}))


def _instantiate(samples: LayerSamples, sample: Sample) -> torch.nn.Module:
    arguments = _materialize(sample)
    forward = {name: arguments.pop(name) for name in samples.forward if name in arguments}
    torch.default_generator.manual_seed(0)
    module: torch.nn.Module = resolve(samples.name)(**arguments)
    if isinstance(module, torch.nn.modules.lazy.LazyModuleMixin):
        module(*forward.values())
    return module


def _own_tensors(module: torch.nn.Module) -> Mapping[str, torch.Tensor]:
    return dict(module.named_parameters()) | dict(module.named_buffers())


def _weights(samples: LayerSamples, signature: inspect.Signature) -> tuple[Weight, ...]:
    sample = _layer_samples(samples)[0]
    # Constructors insist on the type: a bool for `bias`, an int for `proj_size`.
    types = {
        name: type(parameter.default)
        for name, parameter in signature.parameters.items()
        if name in WEIGHT_SWITCHES
    }
    switches = {name: kind(True) for name, kind in types.items()}

    def tensors_with(**changes: object) -> Mapping[str, torch.Tensor]:
        changed = replace(sample, arguments={**sample.arguments, **switches, **changes})
        return _own_tensors(_instantiate(samples, changed))

    without = {name: tensors_with(**{name: kind(False)}) for name, kind in types.items()}
    return tuple(
        Weight(
            name,
            trainable=isinstance(tensor, torch.nn.Parameter),
            requires=tuple(switch for switch in switches if name not in without[switch]),
            unless=samples.replacing,
        )
        for name, tensor in tensors_with().items()
    )
