"""Making a file's outline, with Python's own parser wherever that knows the syntax."""

import ast
import builtins
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from torchlint.ir.newer_syntax import parse_newer_syntax
from torchlint.project.index.outline import ANY_NAME, AttributeKind, Keywords, Outline, UseKind
from torchlint.source.file import SourceFile
from torchlint.source.python_ast import parse_ast
from torchlint.source.recovery import recover_statements

# Methods of a module that store the attribute which their first argument names.
REGISTERING = frozenset({"add_module", "register_module", "register_parameter", "register_buffer"})
BY_NAME: dict[str, UseKind] = {
    "setattr": "assign",
    "delattr": "assign",
    "getattr": "read",
    "hasattr": "read",
}
# Tables of attributes, so that a store to an item is a store to an attribute.
TABLES = frozenset({"_modules", "_parameters", "_buffers", "__dict__"})
LOOK_UPS = frozenset({"getattr", "eval", "get", "items", "values"})
LEAVES = (ast.Constant, ast.expr_context, ast.operator, ast.cmpop, ast.boolop, ast.unaryop)


def make_outline(source: SourceFile) -> Outline:
    reader = _Reader()
    tree = parse_ast(source.text) or parse_newer_syntax(source)
    if tree:
        reader.read(tree)
    for part in recover_statements(source.unread if tree else f"{source.text}\n{source.unread}"):
        if isinstance(part, str):
            reader.read_words(part)
        else:
            reader.read(part)
    return reader.outline(tree.body if tree else [])


class _Reader:
    def __init__(self) -> None:
        self._bindings: dict[str, set[str]] = defaultdict(set)
        self._aliases: list[tuple[str, str]] = []
        self._uses: dict[tuple[str, UseKind, Keywords], int] = {}
        self._classes: list[tuple[str, list[str]]] = []
        self._definitions: set[str] = set()
        self._attributes: dict[AttributeKind, set[str]] = defaultdict(set)
        self._variables: set[str] = set()
        self._top_level: Counter[str] = Counter()  # how often each name is defined or assigned
        self._top_imports: dict[str, list[str]] = defaultdict(list)
        self._depth = 0  # how many functions and classes are around
        self._has_main_guard = self._looks_up = False
        # The name of the own object, in a method.
        self._receiver: str | None = None

    def outline(self, body: list[ast.stmt]) -> Outline:
        for variable, chain in self._aliases:
            root, dot, rest = chain.partition(".")
            if root != variable and root in self._bindings:
                self._bindings[variable] |= {name + dot + rest for name in self._bindings[root]}
        roots = self._bindings.keys() | self._definitions
        if ANY_NAME in roots:
            roots |= self._variables - vars(builtins).keys()
        return Outline(
            {variable: sorted(names) for variable, names in self._bindings.items()},
            [
                (chain, kind, keywords, line)
                for (chain, kind, keywords), line in self._uses.items()
                if kind == "import" or chain.partition(".")[0] in roots
            ],
            self._classes,
            sorted(self._definitions),
            {kind: sorted(names) for kind, names in self._attributes.items()},
            sorted(self._variables),
            sorted(self._top_level),
            self._exports(body),
            self._has_main_guard,
            self._looks_up or not LOOK_UPS.isdisjoint(self._variables | self._attributes["call"]),
        )

    def _exports(self, body: list[ast.stmt]) -> dict[str, list[str]]:
        """A name is sure if a statement that always runs binds it, and none binds it otherwise."""
        imports, stores = self._top_imports, self._top_level
        found: dict[str, list[str]] = {variable: [] for variable in imports}
        for statement in body:
            match statement:
                case ast.Import() | ast.ImportFrom():
                    for variable, meaning, _ in _imported(statement):
                        if set(imports[variable]) == {meaning} and not stores[variable]:
                            found[variable] = [meaning]
                case ast.Assign([ast.Name(alias)]) | ast.AnnAssign(ast.Name(alias)):
                    root, dot, rest = _dotted(statement.value).partition(".")
                    if found.get(root) and stores[alias] == 1 and alias not in imports:
                        found[alias] = [found[root][0] + dot + rest]
        return found | {ANY_NAME: imports[ANY_NAME][::-1]}

    def read(self, node: ast.AST, kind: UseKind = "read", keywords: Keywords = ()) -> None:
        if isinstance(node, ast.Name | ast.Attribute):
            self._chain(node, kind, keywords)
        elif isinstance(node, ast.Call):
            self._call(node)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            self._import(node)
        elif isinstance(node, ast.ClassDef):
            self._class(node)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            self._define(node.name)
            self._read_all(node.decorator_list, "call")
            self._depth += 1
            self._read_all([node.args, *node.body])
            self._depth -= 1
            self._read_all([node.returns], "test")
        elif isinstance(node, ast.arg):
            self._read_all([node.annotation], "test")
        elif isinstance(node, ast.AnnAssign):
            self._read_all([node.target, node.value])
            self.read(node.annotation, "test")
        else:
            self._note(node)
            self._read_all(ast.iter_child_nodes(node), "test" if kind == "test" else "read")

    def read_words(self, line: str) -> None:
        """A line that is not Python may do anything to the names in it."""
        self._variables.update(re.findall(r"\w+", line))
        for kind in ("store", "call", "read"):
            self._attributes[kind].update(re.findall(r"\.(\w+)", line))

    def _read_all(self, nodes: Iterable[ast.AST | None], kind: UseKind = "read") -> None:
        for node in nodes:
            if node is not None and not isinstance(node, LEAVES):
                self.read(node, kind)

    def _note(self, node: ast.AST) -> None:
        self._looks_up |= isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load)
        match node:
            case ast.Assign(targets=[ast.Name(id=variable)], value=value):
                choices = (value.body, value.orelse) if isinstance(value, ast.IfExp) else (value,)
                self._aliases += [(variable, chain) for chain in map(_dotted, choices) if chain]
            case ast.Subscript(value=ast.Attribute(value=owner, attr=table), slice=key):
                if table in TABLES and not isinstance(node.ctx, ast.Load):
                    self._by_name(owner, key, "assign")
            case ast.Global(names=names):
                self._top_level.update(names)
            case ast.Compare(left=ast.Name(id="__name__"), comparators=[ast.Constant("__main__")]):
                self._has_main_guard = True

    def _chain(self, node: ast.Name | ast.Attribute, kind: UseKind, keywords: Keywords) -> None:
        if not isinstance(node.ctx, ast.Load):
            if isinstance(node, ast.Name):
                self._top_level.update(() if self._depth else [node.id])
                return
            kind = "assign"
        part: ast.expr = node
        while isinstance(part, ast.Attribute):
            self._attribute(part.value, part.attr, kind if part is node else "read")
            part = part.value
        if isinstance(part, ast.Name):
            self._variables.add(part.id)
            self._uses.setdefault((_dotted(node), kind, keywords), node.lineno)
        else:
            self.read(part)

    def _attribute(self, owner: ast.expr, name: str, kind: UseKind) -> None:
        if kind == "assign":
            is_own = isinstance(owner, ast.Name) and owner.id == self._receiver
            self._attributes["own-store" if is_own else "store"].add(name)
        else:
            self._attributes["call" if kind == "call" else "read"].add(name)

    def _by_name(self, owner: ast.expr, key: ast.expr, kind: UseKind) -> None:
        name = str(key.value) if isinstance(key, ast.Constant) else ANY_NAME
        self._attribute(owner, name, kind)
        if chain := _dotted(owner):
            self._uses.setdefault((f"{chain}.{name}", kind, ()), owner.lineno)

    def _call(self, node: ast.Call) -> None:
        keywords = tuple((given.arg or "**", _literal(given.value)) for given in node.keywords)
        self.read(node.func, "call", keywords)
        match node.func, node.args:
            case ast.Name(id="isinstance" | "issubclass"), [subject, classes]:
                self.read(subject)
                self.read(classes, "test")
                return
            case ast.Name(id="patch") | ast.Attribute(attr="patch"), [ast.Constant(str(name)), *_]:
                package = name.partition(".")[0]  # a mock imports what it is to replace
                self._bindings[package].add(package)
                self._uses.setdefault((name, "read", ()), node.lineno)
            case ast.Name(id=name), [owner, key, *_] if name in BY_NAME:
                self._by_name(owner, key, BY_NAME[name])
            case ast.Attribute(value=owner, attr=name), [key, *_] if name in REGISTERING:
                self._by_name(owner, key, "assign")
        self._read_all([*node.args, *node.keywords])

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        for variable, meaning, name in _imported(node):
            self._uses.setdefault((name, "import", ()), node.lineno)
            self._bindings[variable].add(meaning)
            if not self._depth:
                self._top_imports[variable].append(meaning)

    def _class(self, node: ast.ClassDef) -> None:
        bases = [base.value if isinstance(base, ast.Subscript) else base for base in node.bases]
        self._define(node.name)
        self._classes.append((node.name, list(filter(None, map(_dotted, bases)))))
        self._read_all(bases, "subclass")
        self._read_all(node.decorator_list, "call")
        self._read_all(node.keywords)
        outer = self._receiver
        self._depth += 1
        for member in node.body:
            self._receiver = _receiver(member)
            self.read(member)
        self._receiver = outer
        self._depth -= 1

    def _define(self, name: str) -> None:
        self._definitions.add(name)
        self._top_level.update(() if self._depth else [name])


def _imported(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, str, str]]:
    """Each variable that an import binds, what that stands for, and the name that is imported."""
    prefix = ""
    if isinstance(node, ast.ImportFrom):
        prefix = "." * node.level + (f"{node.module}." if node.module else "")
    for alias in node.names:
        name = prefix + alias.name
        if prefix or alias.asname:
            yield alias.asname or alias.name, name, name
        else:
            package = name.partition(".")[0]
            yield package, package, name


def _receiver(member: ast.stmt) -> str | None:
    if not isinstance(member, ast.FunctionDef | ast.AsyncFunctionDef):
        return None
    parameters = [*member.args.posonlyargs, *member.args.args]
    is_static = "staticmethod" in map(_dotted, member.decorator_list)
    return parameters[0].arg if parameters and not is_static else None


def _dotted(node: ast.expr | None) -> str:
    """The dotted name of a variable or a chain of its attributes, and otherwise ""."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else ""


def _literal(node: ast.expr) -> str:
    value = node.value if isinstance(node, ast.Constant) else ...
    is_short = isinstance(value, int) and value.bit_length() < 64
    return repr(value) if is_short or isinstance(value, str | float | None) else ""
