"""Fused attention, whose kernels save more than the operator table's plain samples show."""

from collections.abc import Iterator

from torchlint.analysis.model.logic import FALSE
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call, Place
from torchlint.analysis.model.values import (
    NONE,
    Class,
    Const,
    External,
    Namespace,
    Tensor,
    Unknown,
    Value,
    is_constant,
)
from torchlint.analysis.semantics import autograd, layouts
from torchlint.analysis.semantics.conditions import settled
from torchlint.analysis.semantics.operations import call_operator
from torchlint.analysis.semantics.registry import models
from torchlint.ir import nodes
from torchlint.knowledge import hugging_face, operators
from torchlint.project.modules import LoadedModule

_NAME = "torch.nn.functional.scaled_dot_product_attention"
_TABLE = "transformers.modeling_utils.ALL_ATTENTION_FUNCTIONS"
_DEFAULT = "transformers.integrations.sdpa_attention.sdpa_attention_forward"
_OPERANDS = ("query", "key", "value")
_MOST_IMPORTERS = 32  # each is parsed


@models(_NAME)
def _attend(m: Machine, call: Call) -> Value:
    operator = operators.operator(_NAME)
    assert operator
    given = {name: call.get(at, name) for at, name in enumerate(_OPERANDS)}
    has_heads = _has_heads(m, *(value or Unknown() for value in given.values()))
    result = call_operator(m, _NAME.rpartition(".")[2], operator, call)
    operands = {name: autograd.tensors_in(m, value) for name, value in given.items() if value}
    queries = [tensor for _, tensor in operands.get("query", ())]
    if not has_heads or type(result) is not Tensor or not (node := result.history.node):
        return result
    rate = settled(m, call.get(4, "dropout_p") or Const(0))
    needs_gpu = not is_constant(rate, 0)
    for role, tensors in {**operands, "result": autograd.tensors_in(m, result)}.items():
        for guard, tensor in tensors:
            autograd.save(m, node, tensor, guard, role, needs_gpu)
    # The result is laid out as the query is, whose heads are nearly always a transposed view.
    if not all(query.is_contiguous for query in queries):
        result.is_contiguous, result.swapped = False, layouts.HEADS
    result.is_row_major = False
    return result


def _has_heads(m: Machine, query: Value, *others: Value) -> bool:
    """The kernels need a dimension for the heads, which a projection alone does not add.

    A layer that is out of sight may be one, if nothing has rearranged any operand.
    """
    queries = [tensor for _, tensor in autograd.tensors_in(m, query)]
    if any(tensor.storage.made_by == "Linear" and not tensor.is_view for tensor in queries):
        return False
    is_from_unseen = any(t.storage.is_exposed and t.storage.place for t in queries)
    return not is_from_unseen or any(
        type(value) is not Unknown or autograd.as_tensor(value).is_view
        for value in (query, *others)
    )


@models(f"{_TABLE}.get_interface", f"{_TABLE}.get")
def _choose_attention(m: Machine, call: Call) -> Value:
    """Hugging Face models train with the fused kernel, or with a function of their own."""
    is_fused = m.fact(_TABLE) if _may_be_fused(m, call.place) else FALSE
    return m.branch(is_fused, lambda: m.external(_DEFAULT), lambda: call.get(1) or Unknown())


def _may_be_fused(m: Machine, place: Place) -> bool:
    """A pretrained model gets the fused kernel only if its class says that it supports it.

    A layer may run without its model, so those of its file decide, or of the nearest importer.
    """
    around, files = m.project.around(place.module.source), [place.module.source.path]
    for count, path in enumerate(files):
        if count > _MOST_IMPORTERS:
            m.budget.note("too many files import its attention layer")
            return False
        module = place.module if path is files[0] else m.project.module_at(path)
        answers = _supports(m, module, place) if module else iter(())
        if (first := next(answers, None)) is not None:
            return first or any(answers)
        if place.in_project:
            files += [importer for importer in around.importers(path) if importer not in files]
    return True


def _supports(m: Machine, module: LoadedModule, place: Place) -> Iterator[bool]:
    """For each pretrained model of a file, whether it may get the fused kernel."""
    file = Namespace(m.scope_of(module))
    written = [node for node in module.ir.body if type(node) is nodes.Class]
    for cls in (m.attribute(file, node.name, place.node) for node in written):
        if type(cls) is not Class:
            continue
        if flag := m.class_member(cls, hugging_face.SUPPORTS_FUSED):
            usual = flag.default if type(flag) is Unknown else flag
            yield type(usual) is not Const or bool(usual.value)
        elif any(
            type(base) is External and base.name in hugging_face.PRETRAINED_MODEL
            for base in cls.mro or ()
        ):
            yield False


@models("transformers.modeling_utils.get_interface")
def _choose_in_the_library(m: Machine, call: Call) -> Value:
    """Where the library's source is part of the project, the table is the first argument."""
    return _choose_attention(m, call.passing(call.positional[1:]))


@models(_DEFAULT)
def _fused_attention(m: Machine, call: Call) -> Value:
    given = [call.get(at, name) or Unknown() for at, name in enumerate(_OPERANDS, 1)]
    result = _attend(m, Call(call.place, given, {"dropout_p": call.get(5, "dropout") or Const(0)}))
    swapped = m.call_method(result, "transpose", call.of(*map(Const, layouts.HEADS)))
    return m.sequence("tuple", [m.call_method(swapped, "contiguous", call.of()), NONE])
