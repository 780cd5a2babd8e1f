"""Run a model with one of its library's files edited. The installed files are never written."""

import gc
import inspect
import sys
import warnings
from collections import defaultdict
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType

import torch

from tests.random_models.labelling import Label

from .catalogue import MODELS

IN_PLACE_ERRORS = ("modified by an inplace operation", "modified inplace", "in-place operation")


def train_step(name):
    with torch.random.fork_rng(devices=[]), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.default_generator.manual_seed(0)
        model, inputs = MODELS[name]()
        result = model.train()(**inputs)
        outputs = [result] if isinstance(result, torch.Tensor) else result.values()
        trained = [each for each in outputs if getattr(each, "requires_grad", False)]
        sum(each.sum() for each in trained).backward()


def lines_that_run(name):
    """By file, for the files that define the model's layers."""
    model, _ = MODELS[name]()
    classes = {type(layer) for layer in model.modules()}
    files = {inspect.getfile(each) for each in classes if not each.__module__.startswith("torch.")}
    found = defaultdict(set)

    def note(frame, event, _):
        if frame.f_code.co_filename not in files:
            return None
        if event == "line":
            found[Path(frame.f_code.co_filename)].add(frame.f_lineno)
        return note

    previous = sys.gettrace()
    sys.settrace(note)
    try:
        train_step(name)
    finally:
        sys.settrace(previous)
    return found


def label(name, path, edit):
    try:
        with edited(path, edit):
            train_step(name)
    except Exception as error:
        is_in_place = any(text in str(error) for text in IN_PLACE_ERRORS)
        return Label.FAILING if is_in_place else Label.INVALID
    return Label.WORKING


@contextmanager
def edited(path, edit):
    """Give the function around the edit its new code, whatever decorates it or has imported it."""
    new = _function_at(compile(edit.apply(path.read_text("utf-8")), str(path), "exec"), edit.line)
    originals = {
        each: each.__code__
        for each in _functions_in(path)
        if (each.__code__.co_firstlineno, each.__code__.co_name)
        == (new.co_firstlineno, new.co_name)
    }
    if not originals:
        raise LookupError(f"{path}:{edit.line} is in no function that can be replaced")
    try:
        for function in originals:
            function.__code__ = new
        yield
    finally:
        for function, code in originals.items():
            function.__code__ = code


@cache
def _functions_in(path):
    name, functions = str(path), (each for each in gc.get_objects() if type(each) is FunctionType)
    return [each for each in functions if each.__code__.co_filename == name]


def _function_at(code, line):
    """The outermost one that holds the line."""
    for inner in code.co_consts:
        if isinstance(inner, CodeType) and line in _lines(inner):
            return inner if inner.co_flags & inspect.CO_OPTIMIZED else _function_at(inner, line)
    raise LookupError(line)


def _lines(code):
    inner = (_lines(each) for each in code.co_consts if isinstance(each, CodeType))
    return {line for _, _, line in code.co_lines()}.union(*inner)
