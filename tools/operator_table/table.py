"""Probes the catalogues and renders the data file."""

import contextlib
import dataclasses
import json
import warnings
from collections.abc import Iterator, Mapping

import torch

from tools.operator_table import functional, layers, mathematics, tensors
from tools.operator_table.entries import Overload, probe_layer, probe_operator
from torchlint.knowledge.operators import Layer, Operator

# Methods that need a GPU, and the one that they behave like.
STAND_INS = {"Tensor.cuda": "Tensor.cpu"}


def probe_all() -> dict[str, Operator | Layer]:
    overloads: dict[str, list[Overload]] = {}
    for catalogue in (mathematics, tensors, functional):
        for overload in catalogue.overloads():
            overloads.setdefault(overload.name, []).append(overload)
    table: dict[str, Operator | Layer] = {}
    with _quiet_single_thread():
        table |= {name: probe_operator(group) for name, group in overloads.items()}
        table |= {samples.name: probe_layer(samples) for samples in layers.layers()}
    return table | {name: table[stand_in] for name, stand_in in STAND_INS.items()}


def render(table: Mapping[str, Operator | Layer]) -> str:
    names_by_entry: dict[str, list[str]] = {}
    for name in sorted(table):
        entry = dataclasses.asdict(table[name], dict_factory=_without_empty_fields)
        names_by_entry.setdefault(json.dumps(entry, separators=(",", ":")), []).append(name)
    return "".join(f"{' '.join(names)}\t{entry}\n" for entry, names in names_by_entry.items())


def _without_empty_fields(fields: list[tuple[str, object]]) -> dict[str, object]:
    return {name: value for name, value in fields if value}


@contextlib.contextmanager
def _quiet_single_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with warnings.catch_warnings(), torch.random.fork_rng(devices=[]), torch.enable_grad():
            warnings.simplefilter("ignore")
            yield
    finally:
        torch.set_num_threads(threads)
