"""Probes the catalogues and renders the data file."""

import contextlib
import dataclasses
import json
import re
import warnings
from collections.abc import Iterator, Mapping

import torch

from tools.operator_table import functional, layers, mathematics, tensors
from tools.operator_table.entries import Overload, probe_layer, probe_operator
from torchlint.knowledge.operators import TABLE_PATH, Layer, Operator, layer, operator

# Methods that need an accelerator, and the one that they behave like.
STAND_INS = dict.fromkeys(("Tensor.cuda", "Tensor.xpu", "Tensor.pin_memory"), "Tensor.cpu")
# The table records oneDNN's kernels for these; other builds differ in saves or layout.
NEED_ONEDNN = ("LSTM", "Conv3d", "ConvTranspose3d", "conv3d", "conv_transpose3d")


def probe_all(only: str = "") -> dict[str, Operator | Layer]:
    """Entries whose names do not match the pattern `only` are kept as they are."""

    def kept(name: str) -> Operator | Layer | None:
        return None if re.search(only, name) else operator(name) or layer(name)

    overloads: dict[str, list[Overload]] = {}
    for catalogue in (mathematics, tensors, functional):
        for overload in catalogue.overloads():
            overloads.setdefault(overload.name, []).append(overload)
    table: dict[str, Operator | Layer] = {}
    with _quiet_single_thread():
        table |= {name: kept(name) or probe_operator(group) for name, group in overloads.items()}
        table |= {one.name: kept(one.name) or probe_layer(one) for one in layers.layers()}
    return table | {name: table[stand_in] for name, stand_in in STAND_INS.items()}


def render(table: Mapping[str, Operator | Layer]) -> str:
    names_by_entry: dict[str, list[str]] = {}
    for name in sorted(table):
        entry = dataclasses.asdict(table[name], dict_factory=_without_empty_fields)
        names_by_entry.setdefault(json.dumps(entry, separators=(",", ":")), []).append(name)
    return "".join(f"{' '.join(names)}\t{entry}\n" for entry, names in names_by_entry.items())


def disagreements(table: Mapping[str, Operator | Layer]) -> list[str]:
    """The names for which the linter loads something other than what was probed."""
    with open(TABLE_PATH, encoding="utf-8") as lines:
        names = {name for line in lines for name in line.partition("\t")[0].split()} | set(table)
    if not torch.backends.mkldnn.is_available():  # type: ignore[no-untyped-call]
        names = {name for name in names if not name.endswith(NEED_ONEDNN)}
    return [name for name in sorted(names) if (operator(name) or layer(name)) != table.get(name)]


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
