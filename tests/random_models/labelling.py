"""Run a model's source under torch, to label it and to compare it with its fixed form."""

import inspect
import itertools
import warnings
from contextlib import nullcontext
from enum import Enum

import torch

from tests.programs.uses import USES, are_alike, copy_on_save, used_in

from .drafts import FLAGS
from .vocabulary import CUBE


class Label(Enum):
    WORKING = "working"
    FAILING = "failing"
    INVALID = "invalid"


def run(source, context=nullcontext, use="float32"):
    """The outputs and gradients for every setting of the constructor's flags."""
    namespace = {}
    exec(source, namespace)
    model_class = namespace["Model"]
    flags = [flag for flag in FLAGS if flag in inspect.signature(model_class).parameters]
    results = []
    for values in itertools.product([False, True], repeat=len(flags)):
        with used_in(use), warnings.catch_warnings(), context():
            warnings.simplefilter("ignore")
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


def means_the_same(original, fixed):
    """In each use that the original allows."""
    for use in USES:
        try:
            expected = run(original, copy_on_save, use)
        except RuntimeError:
            continue
        try:
            if not are_alike(expected, run(fixed, copy_on_save, use), use):
                return False
        except Exception:
            return False
    return True
