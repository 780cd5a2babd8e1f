"""A program of one file, laid out as real projects are. It does the same, so its verdict stays."""

import ast
import re
from copy import deepcopy

from tests import programs

Definition = ast.ClassDef | ast.FunctionDef
SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
ENGINE_VERBS = {"backward": "propagate", "step": "advance", "zero_grad": "reset"}
REGISTRY = "MODELS = {}\ndef register(cls):\n    MODELS[cls.__name__] = cls\n    return cls\n"
READ_CONFIG = "import yaml\nchosen = yaml.safe_load(open('config.yaml'))"
# What they get reported is not compared, since they do something else than the program.
EVALUATORS = ("evaluate_a.py", "evaluate_b.py")


def names(*nodes, context=ast.Load):
    found = (node for root in nodes for node in ast.walk(root) if isinstance(node, ast.Name))
    return {node.id for node in found if isinstance(node.ctx, context)}


def free_names(node):
    parameters = {part.arg for part in ast.walk(node) if isinstance(part, ast.arg)}
    shared = (part.names for part in ast.walk(node) if isinstance(part, ast.Global))
    return (names(node) - names(node, context=ast.Store) - parameters).union(*shared)


def statements(code):
    return ast.parse(code).body


def expression(code):
    return ast.parse(code, mode="eval").body


def text(*nodes):
    return "".join(f"{ast.unparse(ast.fix_missing_locations(node))}\n" for node in nodes)


def transformed(nodes, change):
    class Transformer(ast.NodeTransformer):
        def visit(self, node):
            return change(self.generic_visit(node))

    return [Transformer().visit(node) for node in nodes]


class Project:
    """A script, and a file in a package for each definition that needs nothing of the script."""

    def __init__(self, program):
        self.others, self.star = programs.files(program), ""
        tree = ast.parse(self.others.pop("model.py"))
        body = tree.body
        self.imports = [node for node in body if isinstance(node, ast.Import | ast.ImportFrom)]
        self.parts = {node.name: node for node in body if isinstance(node, Definition)}
        while True:
            self.script = [n for n in body if n not in self.imports + list(self.parts.values())]
            plain = (node for node in self.script if not isinstance(node, Definition))
            bound = names(*plain, context=ast.Store)
            bound.update(*(n.names for n in ast.walk(tree) if isinstance(n, ast.Global)))
            bound |= {node.name for node in self.script if isinstance(node, Definition)}
            tied = [name for name, node in self.parts.items() if bound & {name, *free_names(node)}]
            if not tied:
                return
            del self.parts[tied[0]]

    def modules(self):
        classes = (node for node in self.parts.values() if isinstance(node, ast.ClassDef))
        return [cls for cls in classes if re.fullmatch(r"(torch\.)?nn\.Module\n", text(*cls.bases))]

    def add(self, module, code):
        self.others[f"{module}.py"] = code
        self.imports += statements(f"import {module}")

    def transform(self, change):
        self.script = transformed(self.script, change)
        transformed(self.parts.values(), change)

    def file(self, *body):
        own = {node.name for node in body if isinstance(node, Definition)}
        used = sorted(names(*body) & self.parts.keys() - own)
        lines = "".join(f"from parts.{name}_file import {self.star or name}\n" for name in used)
        return text(*self.imports) + lines + text(*body)

    def program(self):
        texts = {f"parts/{name}_file.py": self.file(node) for name, node in self.parts.items()}
        texts |= {"model.py": self.file(*self.script), "parts/__init__.py": ""}
        return programs.joined(texts | self.others)


def can_be_laid_out(program):
    """It has one module, and does not look its definitions up by name."""
    paths = [path for path in programs.files(program) if path.endswith(".py")]
    return paths == ["model.py"] and "globals()" not in program


def lay_out(program, changes):
    project = Project(program)
    for change in changes:
        change(project)
    return project.program()


def stars(project):
    """Definitions are imported with a star."""
    project.star = "*"


def compat_module(project):
    """What the program uses is imported through a module of the project."""
    used, kept = names(*project.script, *project.parts.values()), []
    project.others["compat.py"] = text(*project.imports)
    for node in project.imports:
        bound = [(alias.asname or alias.name).partition(".")[0] for alias in node.names]
        kept += statements(f"from compat import {', '.join(bound)}") if used & {*bound} else [node]
    project.imports = kept


def base_classes(project):
    """A module keeps its constructor, and inherits its other methods from another file."""
    for cls in project.modules():
        moved = [n for n in cls.body if isinstance(n, ast.FunctionDef) and n.name != "__init__"]
        kept = [node for node in cls.body if node not in moved]
        if moved and cls.name not in names(*moved) and not names(*kept) & {n.name for n in moved}:
            [base] = statements(f"class {cls.name}Base: pass")
            base.bases, base.body = cls.bases, moved
            cls.bases, cls.body = [expression(base.name)], kept or [ast.Pass()]
            project.parts[base.name] = base


def arithmetic_helpers(project):
    """A helper in another file does each `x += y`."""
    helpers = []

    def change(node):
        match node:
            case ast.AugAssign(ast.Name(target), operator, value) if type(operator) in SIGNS:
                name = f"combine_{len(helpers)}"
                helpers.append(
                    f"def {name}(a, b):\n    a {SIGNS[type(operator)]}= b\n    return a\n"
                )
                return statements(f"{target} = arithmetic.{name}({target}, {text(value)})")[0]
        return node

    project.transform(change)
    if helpers:
        project.add("arithmetic", "".join(helpers))


def engine(project):
    """Another file calls `backward`, `step` and `zero_grad`."""
    helpers = {}

    def change(node):
        match node:
            case ast.Expr(ast.Call(ast.Attribute(owner, verb), [], [])) if verb in ENGINE_VERBS:
                if "super" not in names(owner):
                    helpers[verb] = f"def {ENGINE_VERBS[verb]}(it):\n    it.{verb}()\n"
                    return statements(f"driving.{ENGINE_VERBS[verb]}({text(owner)})")[0]
        return node

    project.transform(change)
    if helpers:
        project.add("driving", "".join(helpers.values()))


def registry(project):
    """The script takes its modules from a registry, by the names in a YAML file."""
    built = {cls.name: cls for cls in project.modules() if cls.name in names(*project.script)}

    def change(node):
        match node:
            case ast.Call(ast.Name(name)) if name in built:
                node.func = expression(f"registry.MODELS[chosen[{name.lower()!r}]]")
        return node

    for cls in built.values():
        cls.decorator_list.insert(0, expression("registry.register"))
    if built:
        imports = "".join(f"import parts.{name}_file\n" for name in built)
        project.script = statements(imports + READ_CONFIG) + transformed(project.script, change)
        project.others["config.yaml"] = "".join(f"{name.lower()}: {name}\n" for name in built)
        project.add("registry", REGISTRY)


def evaluators(project):
    """Other scripts use the same definitions without grad."""

    def change(node):
        is_backward = isinstance(node, ast.Expr) and ".backward(" in text(node)
        return ast.Pass() if is_backward else node

    if project.parts and project.script:
        [block] = statements("with torch.no_grad(): pass")
        block.body = transformed(deepcopy(project.script), change)
        project.others |= dict.fromkeys(EVALUATORS, "import torch\n" + project.file(block))
