"""Run a model's source under torch, to label it and to compare it with its fixed form."""

import inspect
import itertools
import warnings
from contextlib import nullcontext
from enum import Enum

import torch

from .drafts import FLAGS
from .vocabulary import CUBE


class Label(Enum):
    WORKING = "working"
    FAILING = "failing"
    INVALID = "invalid"


def copy_on_save():
    """Run a program as it was meant, whatever it mutates.

    `allow_mutation_on_saved_tensors` has this purpose, but matches tensors by data pointer, so it
    overlooks a write through a slice that starts at an offset and gives wrong gradients.
    """
    return torch.autograd.graph.saved_tensors_hooks(lambda t: t.detach().clone(), lambda t: t)


def run(source, context=nullcontext):
    """The outputs and gradients for every setting of the constructor's flags."""
    namespace = {}
    exec(source, namespace)
    model_class = namespace["Model"]
    flags = [flag for flag in FLAGS if flag in inspect.signature(model_class).parameters]
    results = []
    for values in itertools.product([False, True], repeat=len(flags)):
        with torch.random.fork_rng(devices=[]), warnings.catch_warnings(), context():
            warnings.simplefilter("ignore")
            torch.default_generator.manual_seed(0)
            results += train_step(model_class(**dict(zip(flags, values, strict=True))))
    return results


def train_step(model):
    returned = model(torch.randn(CUBE))
    outputs = returned if isinstance(returned, tuple) else (returned,)
    # A plain sum would have no gradient through a softmax or a normalisation.
    sum((output * torch.randn(output.shape)).sum() for output in outputs).backward()
    gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in model.parameters()]
    return [output.detach() for output in outputs] + gradients


def label(source):
    try:
        if not all(result.abs().max() < 1e4 for result in run(source, copy_on_save)):
            return Label.INVALID  # Too ill-conditioned to compare, or NaN.
    except Exception:
        return Label.INVALID
    try:
        run(source)
    except RuntimeError as error:
        return Label.FAILING if "modified by an inplace operation" in str(error) else Label.INVALID
    return Label.WORKING


def same_results(expected, actual):
    return len(expected) == len(actual) and all(
        a.shape == b.shape and torch.allclose(a, b, rtol=1e-3, atol=1e-4 * (1 + a.abs().max()))
        for a, b in zip(expected, actual, strict=True)
    )


def means_the_same(original, fixed):
    expected = run(original, copy_on_save)
    try:
        return same_results(expected, run(fixed, copy_on_save))
    except Exception:
        return False
