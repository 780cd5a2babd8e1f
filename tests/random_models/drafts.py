"""A source file, its classes and their function bodies while they are being written."""

import itertools
import random
from dataclasses import dataclass, replace
from textwrap import indent

HEADER = "import torch\nimport torch.nn.functional as F\nfrom torch import nn"
FLAGS = ("gated", "deep")


def suite(header, lines):
    return header + "\n" + indent("\n".join(lines), "    ")


@dataclass(frozen=True)
class Variable:
    name: str
    is_cube: bool = True
    has_history: bool = True
    must_be_read: bool = False


class FileDraft:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.definitions = []
        self.numbers = itertools.count(1)

    def fresh(self, stem):
        return f"{stem}{next(self.numbers)}"

    def chance(self, probability):
        return self.random.random() < probability

    def text(self):
        return "\n\n\n".join([HEADER, *self.definitions]) + "\n"


class ClassDraft:
    def __init__(self, file, name):
        self.file, self.name = file, name
        self.base = None
        self.flags = []
        self.defaults = []
        self.setup = []
        self.methods = []

    def attribute(self, stem, value):
        name = f"self.{self.file.fresh(stem)}"
        self.setup.append(f"{name} = {value}")
        return name

    def buffer(self, value):
        name = self.file.fresh("buffer")
        self.setup.append(f'self.register_buffer("{name}", {value})')
        return f"self.{name}"

    def flag(self):
        name = self.file.random.choice(FLAGS)
        if name not in self.flags:
            self.flags.append(name)
            self.setup.append(f"self.{name} = {name}")
        return f"self.{name}"

    def arguments_for(self, other):
        """Pass flags down, so that the outermost constructor reaches every branch."""
        self.flags += [flag for flag in other.flags if flag not in self.flags]
        self.setup += [
            line for flag in other.flags if (line := f"self.{flag} = {flag}") not in self.setup
        ]
        return ", ".join(f"{flag}={flag}" for flag in other.flags)

    def finish(self):
        inherited = self.arguments_for(self.base) if self.base else ""
        flags = [f"{flag}={self.file.chance(0.5)}" for flag in self.flags]
        parameters = ", ".join(["self", *flags, *self.defaults])
        init = suite(
            f"def __init__({parameters}):", [f"super().__init__({inherited})", *self.setup]
        )
        header = f"class {self.name}({self.base.name if self.base else 'nn.Module'}):"
        self.file.definitions.append(suite(header, ["\n\n".join([init, *self.methods])]))


class BodyDraft:
    """A block of statements. `owner` is None in a plain function, which has no layers."""

    def __init__(self, file, owner, variables, depth=0):
        self.file, self.owner, self.depth = file, owner, depth
        self.random, self.chance = file.random, file.chance
        self.variables = list(variables)
        self.inherited = set()
        self.lines = []

    def nested(self):
        visible = [replace(variable, must_be_read=False) for variable in self.variables]
        block = BodyDraft(self.file, self.owner, visible, self.depth + 1)
        block.inherited = {variable.name for variable in visible}
        return block

    def pick(self, cube=True, history=False):
        """A variable, most often a recent one."""
        fitting = [
            variable
            for variable in self.variables
            if variable.is_cube >= cube and variable.has_history >= history
        ]
        weights = [2**position for position in range(len(fitting))]
        return self.random.choices(fitting, weights)[0]

    def second_operand(self):
        if self.owner and self.chance(0.2):
            return self.owner.attribute("weight", "nn.Parameter(torch.randn(4, 4, 4))")
        if self.owner and self.chance(0.2):
            return self.owner.buffer("torch.rand(4, 4, 4)")
        return self.random.choice([v for v in self.variables if v.is_cube]).name

    def fill(self, templates, operand):
        template = self.random.choice(templates)
        return template.format(a=operand.name, b="{b}" in template and self.second_operand())

    def declare(self, **traits):
        self.variables.append(Variable(self.file.fresh("h"), **traits))
        return self.variables[-1].name

    def assign(self, expression, operand, **traits):
        """Bind the expression to a new name, or sometimes to that of its operand."""
        result = replace(operand, **traits)
        rebindable = operand.name.isidentifier() and operand.name not in self.inherited
        keeps_traits = replace(operand, has_history=result.has_history or operand.has_history)
        if rebindable and result == keeps_traits and not operand.must_be_read and self.chance(0.3):
            self.variables.remove(operand)
        else:
            must_be_read = traits.get("must_be_read", False)
            result = replace(result, name=self.file.fresh("h"), must_be_read=must_be_read)
        self.variables.append(result)
        self.lines.append(f"{result.name} = {expression}")

    def read_some(self):
        """The newest variable with history and a random few; the others are dead ends."""
        newest = [variable for variable in self.variables if variable.has_history][-1]
        return [
            variable
            for variable in self.variables
            if variable is newest
            or variable.must_be_read
            or (variable.name not in self.inherited and self.chance(0.4))
        ]

    def result(self):
        """One cube computed from `read_some`."""
        read = self.read_some()
        terms = [v.name if v.is_cube else f"{v.name}.mean()" for v in reversed(read)]
        if not any(variable.is_cube for variable in read):
            terms.append(self.pick().name)
        return " + ".join(terms)
