"""The oracle for safe fixes: a program before and after, in each way that people run models."""

import io
from contextlib import ExitStack, contextmanager, redirect_stdout
from unittest import mock

import torch
from torch import nn

USES = ("float32", "bfloat16", "autocast", "no_grad")


def copy_on_save():
    """Run a program as it was meant, whatever it mutates.

    `allow_mutation_on_saved_tensors` has this purpose, but matches tensors by data pointer, so it
    overlooks a write through a slice that starts at an offset and gives wrong gradients.
    """
    return torch.autograd.graph.saved_tensors_hooks(lambda t: t.detach().clone(), lambda t: t)


@contextmanager
def used_in(use):
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(devices=[]))
        torch.default_generator.manual_seed(0)
        if use == "bfloat16":
            stack.callback(torch.set_default_dtype, torch.get_default_dtype())
            torch.set_default_dtype(torch.bfloat16)
        elif use == "autocast":
            stack.enter_context(torch.autocast("cpu", torch.bfloat16))
        elif use == "no_grad":
            stack.enter_context(torch.no_grad())
            stack.enter_context(mock.patch("torch.autograd.backward"))
        yield


def axes_in_memory(tensor):
    axes = [axis for axis in range(tensor.dim()) if tensor.size(axis) > 1]
    return sorted(axes, key=tensor.stride)


def are_alike(expected, actual, use="float32"):
    """Sums may be taken in another order, so values are compared to the precision in use."""
    tolerance = 1e-4 if use in ("float32", "no_grad") else 5e-2
    return len(expected) == len(actual) and all(
        (a.dtype, a.shape, axes_in_memory(a)) == (b.dtype, b.shape, axes_in_memory(b))
        and are_close(a.double(), b.double(), tolerance)
        for a, b in zip(expected, actual, strict=True)
    )


def are_close(a, b, tolerance):
    scale = 1 + max(a.nan_to_num(0, 0, 0).abs().flatten().tolist(), default=0)
    return torch.allclose(a, b, rtol=1e-3, atol=tolerance * scale, equal_nan=True)


def observe(source, use):
    """What a script prints, and the results of its own modules, its losses and its gradients."""
    seen, namespace = [], {"__name__": "__main__"}

    def note(*values):
        seen.extend(value.detach().clone() for value in values if isinstance(value, torch.Tensor))

    def note_result(module, _, result):
        if not type(module).__module__.startswith("torch."):
            note(*result if isinstance(result, tuple | list) else [result])

    def backward(loss, *arguments, real=torch.Tensor.backward, **keywords):
        note(loss)
        real(loss, *arguments, **keywords)

    with (
        used_in(use),
        nn.modules.module.register_module_forward_hook(note_result),
        mock.patch.object(torch.Tensor, "backward", backward),
        redirect_stdout(io.StringIO()) as output,
    ):
        exec(source, namespace)
    for value in namespace.values():
        if isinstance(value, nn.Module):
            note(*(parameter.grad for parameter in value.parameters()))
    return output.getvalue(), seen


def verdict(original, fixed, use):
    """It is "same", "changed", "broken", or "unusable" if even the original cannot run so."""
    try:
        with copy_on_save():
            printed, expected = observe(original, use)
    except Exception:
        return "unusable"
    try:
        with copy_on_save():
            prints, actual = observe(fixed, use)
    except Exception:
        return "broken"
    return "same" if prints == printed and are_alike(expected, actual, use) else "changed"


def print_verdicts(original, fixed):
    print(*(verdict(original, fixed, use) for use in USES))
