"""The operator table agrees with torch, and says what the interpreter relies on."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import pytest
import torch

from torchlint.knowledge.operators import Constant, Form, Save, layer, operator

ROOT = Path(__file__).parent.parent


def form(name: str, **arguments: Constant) -> Form:
    entry = operator(name) or layer(name)
    assert entry is not None
    given = {**entry.defaults, **arguments}
    return next(
        form
        for form in entry.forms
        if all(given.get(key, "<absent>") in values for key, values in form.when.items())
    )


def saved(form: Form, requiring_grad: str = "input") -> set[str]:
    return {save.tensor for save in form.saves if requiring_grad in save.needed_by}


def write_breaks_backward(result: torch.Tensor, written: torch.Tensor) -> bool:
    loss = result.sum()
    written.detach().add_(1)
    try:
        torch.autograd.backward(loss)
    except RuntimeError as error:
        assert "modified by an inplace operation" in str(error)
        return True
    return False


def test_table_agrees_with_torch() -> None:
    command = [sys.executable, "-m", "tools.operator_table", "--check"]
    check = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert check.returncode == 0, f"{check.stdout}{check.stderr}Run python -m tools.operator_table"


@pytest.mark.parametrize(
    ("name", "call", "expected"),
    [
        ("torch.sigmoid", torch.sigmoid, {"result"}),
        ("Tensor.log", torch.Tensor.log, {"input"}),
        ("Tensor.norm", torch.Tensor.norm, {"input", "result"}),
        ("Tensor.sum", torch.Tensor.sum, set()),
        ("torch.nn.functional.gelu", torch.nn.functional.gelu, {"input"}),
        ("torch.nn.ReLU", torch.nn.ReLU(), {"result"}),
        ("torch.nn.LeakyReLU", torch.nn.LeakyReLU(), {"input"}),
        ("torch.nn.Dropout", torch.nn.Dropout(), set()),
        ("torch.nn.BatchNorm2d", torch.nn.BatchNorm2d(3), {"input"}),
        ("torch.nn.Conv2d", torch.nn.Conv2d(3, 5, 3), {"input"}),
        ("torch.nn.AdaptiveAvgPool2d", torch.nn.AdaptiveAvgPool2d(1), set()),
    ],
)
def test_saves_match_real_writes(
    name: str, call: Callable[[torch.Tensor], torch.Tensor], expected: set[str]
) -> None:
    assert saved(form(name)) & {"input", "result"} == expected
    for target in ("input", "result"):
        x = torch.rand(2, 3, 6, 7, requires_grad=True) + 1
        y = call(x)
        assert write_breaks_backward(y, x if target == "input" else y) == (target in expected)


def test_mul_saves_an_operand_only_for_the_other_one() -> None:
    assert form("Tensor.__mul__").saves == (Save("input", ("other",)), Save("other", ("input",)))
    assert form("Tensor.__mul__").scalars == ("other",)


def test_linear_saves_its_weight_only_for_the_input() -> None:
    assert form("torch.nn.Linear").saves == (
        Save("input", ("self.weight",), only_contiguous=True),
        Save("self.weight", ("input",)),
    )


def test_pow_saves_its_result_only_with_a_tensor_exponent() -> None:
    assert "result" in saved(form("torch.pow", exponent="<tensor>"))
    assert "result" not in saved(form("torch.pow", exponent="<number>"))


def test_overloads_of_max() -> None:
    assert saved(form("torch.max")) == {"input", "result"}
    assert saved(form("torch.max", other="<tensor>")) == {"input", "other"}
    along_axis = form("torch.max", dim="<number>")
    assert (along_axis.returns, along_axis.fields) == (("new", "constant"), ("values", "indices"))
    assert saved(along_axis) == {"result.1"}


@pytest.mark.parametrize("name", ["torch.nn.ReLU", "torch.nn.functional.relu"])
def test_inplace_argument_selects_a_mutating_form(name: str) -> None:
    assert form(name).mutates == ()
    in_place = form(name, inplace=True)
    assert (in_place.returns, in_place.mutates, saved(in_place)) == ("same", ("input",), {"result"})


def test_lstm_saves_its_output_and_gru_does_not() -> None:
    assert "result.0" in saved(form("torch.nn.LSTM"))
    assert "result.0" not in saved(form("torch.nn.GRU"))


@pytest.mark.parametrize("name", ["torch.nn.MSELoss", "torch.nn.CrossEntropyLoss"])
def test_losses_save_their_target(name: str) -> None:
    assert "target" in saved(form(name))


@pytest.mark.parametrize(
    ("name", "returns", "layout"),
    [
        ("Tensor.chunk", "views", "strided"),
        ("Tensor.T", "view", "strided"),
        ("Tensor.view", "view", "preserved"),
        ("Tensor.reshape", "reshaped", "preserved"),
        ("Tensor.contiguous", "reshaped", "contiguous"),
        ("Tensor.to", "cast", "preserved"),
        ("Tensor.detach", "detached", "preserved"),
        ("Tensor.clone", "new", "preserved"),
        ("Tensor.argmax", "constant", "contiguous"),
        ("torch.nn.Identity", "same", "preserved"),
    ],
)
def test_kinds_of_result(name: str, returns: str, layout: str) -> None:
    assert (form(name).returns, form(name).layout) == (returns, layout)


@pytest.mark.parametrize(
    ("name", "dtypes"),
    [
        ("Tensor.__add__", ("promoted", "promoted", "promoted")),
        ("torch.nn.Linear", ("promoted", "autocast", "autocast")),
        ("torch.nn.LayerNorm", ("promoted", "promoted", "float32")),
        ("torch.zeros", ("default", "default", "default")),
        ("Tensor.argmax", ("int64", "int64", "int64")),
    ],
)
def test_dtypes_without_and_under_autocast(name: str, dtypes: tuple[str, ...]) -> None:
    assert form(name).typing.dtypes == dtypes


def test_which_operands_must_agree() -> None:
    add, product, copy = (form(f"Tensor.{name}").typing for name in ("add", "matmul", "copy_"))
    assert (add.same_dtype, add.same_device) == ((), ("input", "other"))
    assert (product.same_dtype, product.same_device) == (("input", "other"), ("input", "other"))
    assert (copy.same_dtype, copy.same_device) == ((), ("input",))


def test_masked_fill_does_not_keep_strides() -> None:
    assert form("Tensor.add").typing.keeps_strides
    assert not form("Tensor.masked_fill").typing.keeps_strides


def test_size_is_a_number_with_a_dim() -> None:
    assert form("Tensor.size").returns == "shape"
    assert form("Tensor.size", dim="<given>").returns == "number"


def test_only_operators_that_free_something_are_single_use() -> None:
    assert form("torch.exp").single_use
    assert not form("torch.add").single_use


def test_weights_come_in_order_with_their_conditions() -> None:
    norm = layer("torch.nn.BatchNorm2d")
    assert norm is not None
    assert [(weight.name, weight.trainable) for weight in norm.weights[:3]] == [
        ("weight", True),
        ("bias", True),
        ("running_mean", False),
    ]
    assert norm.weights[0].requires == ("affine",)
    assert norm.weights[2].requires == ("track_running_stats",)


def test_unknown_names_and_the_wrong_look_up_give_none() -> None:
    assert operator("torch.no_such_function") is None
    assert operator("torch.nn.Linear") is None
    assert layer("torch.exp") is None
