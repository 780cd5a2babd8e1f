"""Give what a program defines the names that would tempt a linter which goes by spelling."""

import ast
import builtins
import os
import random
import re

import torch
from torch import nn

VARIABLES = """grad loss optimizer scaler scheduler model device rank weight labels logits mask
inplace training total hidden state args config dtype sampler loader epoch out params half cpu
is_main use_amp world_size no_grad checkpoint dist np F"""
MEMBERS = """step encode grad update data scale decode backward detach clone item numpy fit append
unscale_ set_epoch add_ loss weight device dtype rank generate all_reduce save load"""
CLASSES = """SquaredError Trainer Dataset DataParallel Adam GradScaler Function Sequential Dropout
ReLU CrossEntropyLoss DistributedSampler LightningModule Config"""
PLAIN_BASES = {"object", "nn.Module", "torch.nn.Module"}
LIBRARY_OBJECTS = (
    *(dict, list, set, str, os, torch, torch.distributed, nn, nn.functional, torch.ones(1)),
    *(nn.Linear(1, 1), nn.BatchNorm1d(1), nn.LSTM(1, 1), nn.DataParallel(nn.ReLU())),
    *(torch.optim.SGD, torch.amp.GradScaler, torch.utils.data.DataLoader([], pin_memory=False)),
    torch.utils.data.DistributedSampler,
)
# transformers sets and reads these on any module.
LIBRARY_MEMBERS = {"gradient_checkpointing", "gradient_checkpointing_enable", "config"}
LIBRARY_MEMBERS.update(*map(dir, LIBRARY_OBJECTS))


def tempting_names(texts):
    """A change for each of a project's files, which renames alike in all of them."""
    nodes = [node for text in texts for node in ast.walk(ast.parse(text))]
    variables, members, classes = _defined(nodes)
    fixed = _fixed(nodes, classes)
    attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    # A variable that is also read as an attribute may be a module's or a class's.
    variables -= fixed | classes | members & _class_variables(nodes) | attributes - members
    taken = {node.id for node in nodes if isinstance(node, ast.Name)} - variables
    taken |= {node.arg for node in nodes if isinstance(node, ast.arg)} - variables
    free = members - fixed - LIBRARY_MEMBERS - _class_variables(nodes)
    rng = random.Random("".join(texts))
    new = _assign(variables, VARIABLES, taken | fixed, rng)
    new |= _assign(classes - fixed - attributes, CLASSES, taken | fixed, rng)
    new_members = _assign(free, MEMBERS, members - free | fixed, rng)

    def rename(tree):
        methods = _methods(ast.walk(tree))
        for node in ast.walk(tree):
            is_member = isinstance(node, ast.Attribute) or node in methods
            for field in ("id", "arg", "attr", "name"):
                old = getattr(node, field, None)
                if isinstance(old, str):
                    setattr(node, field, (new_members if is_member else new).get(old, old))

    return rename


def _methods(nodes):
    bodies = (node.body for node in nodes if isinstance(node, ast.ClassDef))
    return {part for body in bodies for part in body if isinstance(part, ast.FunctionDef)}


def _class_variables(nodes):
    bodies = (node.body for node in nodes if isinstance(node, ast.ClassDef))
    parts = (part for body in bodies for part in body if not isinstance(part, ast.FunctionDef))
    names = {n.id for part in parts for n in ast.walk(part) if isinstance(n, ast.Name)}
    decorators = (d for method in _methods(nodes) for d in method.decorator_list)
    return names | {n.id for d in decorators for n in ast.walk(d) if isinstance(n, ast.Name)}


def _defined(nodes):
    """The variables and functions, the methods and attributes of `self`, and the classes."""
    variables, members, classes, methods = set(), set(), set(), _methods(nodes)
    for node in nodes:
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name):
                variables.add(name)
            case ast.Attribute(ast.Name("self"), name, ast.Store()):
                members.add(name)
            case ast.FunctionDef(name):
                (members if node in methods else variables).add(name)
            case ast.ClassDef(name):
                classes.add(name)
    return variables - _class_variables(nodes), members, classes


def _fixed(nodes, classes):
    """The names that Python, a library, a keyword, an import or a string may go by."""
    fixed, plain = {"self", "cls", *dir(builtins)}, PLAIN_BASES | classes
    for node in nodes:
        match node:
            case ast.Constant(str(text)):
                fixed.update(re.findall(r"\w+", text))
            case ast.keyword(name):
                fixed.add(name)
            case ast.alias(name, alias):
                fixed.update([*name.split("."), alias])
            case ast.Global(names) | ast.Nonlocal(names):
                fixed.update(names)
            case ast.Name(name) | ast.FunctionDef(name) | ast.Attribute(_, name) if name[0] == "_":
                fixed.add(name)
            case ast.Attribute(ast.Attribute() | ast.Call(), name, ast.Store()):
                fixed.add(name)
            case ast.ClassDef(name, bases) if set(map(ast.unparse, bases)) - plain:
                plain.discard(name)
                for part in ast.walk(node):
                    fixed.update(getattr(part, field, None) for field in ("arg", "attr", "name"))
    prefixes = tuple(word for word in fixed if word and word.endswith("_") and word.strip("_"))
    return fixed | {method.name for method in _methods(nodes) if method.name.startswith(prefixes)}


def _assign(old, pool, taken, rng):
    words = [word for word in pool.split() if word not in taken]
    # The first of a pool are the most tempting, and so the most often drawn.
    words.sort(key=lambda word, order=tuple(words): rng.random() * (order.index(word) + 3))
    words += [f"renamed_{number}" for number in range(len(old))]
    return dict(zip(rng.sample(sorted(old), len(old)), words, strict=False))
