"""The interpreter, held to Python itself. Each program passes what it computes to `probe`."""

import sys
from collections import defaultdict
from textwrap import dedent

import pytest

from torchlint.analysis.model.events import Invocation
from torchlint.analysis.model.values import Const, Unknown, options_of
from torchlint.analysis.plan.isolation import Entries
from torchlint.project.modules import Project

ANY = object()
# The interpreter must get every value of these right.
DECIDED = {
    "ranges": """
        for k in range(3, 0, -1):
            probe(k)
        for k in reversed(range(3)):
            probe(k)
        probe(len(range(1, 7, 2)))
        probe(list(range(4))[-2])
    """,
    "counters": """
        count = 0
        for item in "a", "b", "c":
            count += 1
            if count == 2:
                probe(item)
                count = 0
        probe(count)
        for position, item in enumerate(["a", "b"], start=1):
            probe(position)
    """,
    "kinds-of-literals": """
        import functools, pathlib, types
        for kind in functools.partial, pathlib.Path, types.FunctionType, str:
            probe(isinstance("relu", kind))
    """,
    "emptiness": """
        full, empty = [1], []
        probe(empty == [])
        probe(full != [])
        probe(len(full) > 0)
        probe({} == {})
        probe(len({"a": 1}))
        probe((1, 2) == (1, 2))
        probe([1, 2] == [1, 3])
        probe(len("abc"))
    """,
    "sorting_and_extremes": """
        table = {2: "b", 1: "a"}
        for key in sorted(table):
            probe(table[key])
        probe(sorted(["x", "y"], reverse=True)[0])
        probe(max(1, 3))
        probe(min([4, 2]))
        probe(sum([1, 2]))
        probe(int(2.5))
        probe(int("3"))
        probe(int(True))
        probe(float(2))
    """,
    "texts": """
        name = "conv"
        probe("{}{}".format(name, 1))
        probe("%s_%d" % (name, 2))
        probe("layer%d" % 3)
        probe(f"{name}{1 + 1}")
        probe("_".join([name, "a"]))
        probe(name + str(4))
        probe(name[:2])
        probe(name[-1])
        probe(name.startswith(("x", "c")))
        probe(name.capitalize())
        probe("a.b".rsplit(".", 1)[-1])
        probe("a b".split()[1])
        for letter in "cr":
            probe(letter)
    """,
    "keywords": """
        def run(*inputs, **options):
            job = options.pop("job", "score")
            options.setdefault("depth", 2)
            probe(job)
            probe("job" in options)
            probe(options["depth"])
            probe(len(inputs))
        run(1, 2)
        run(job="sample", depth=3)
    """,
    "dictionaries": """
        table = dict(zip(["a", "b"], [1, 2]))
        probe(table["b"])
        probe({**table, "a": 3}["a"])
        probe((table | {"c": 4})["c"])
        probe(dict.fromkeys(["a", "b"], 5)["b"])
        probe({value: key for key, value in table.items()}[1])
        del table["a"]
        probe(table.get("a", 0))
        probe(next(iter(table)))
    """,
    "lists": """
        items = [1, 2, 3]
        items.insert(1, 9)
        probe(items[1])
        probe(items.pop())
        first, *rest = items
        probe(rest[-1])
        probe(items[::-1][0])
        items.insert(-1, 7)
        probe(items[2])
        del items[0]
        probe(items[0])
        left, right = zip(*[(1, "a"), (2, "b")])
        probe(right[1])
    """,
    "iterators": """
        stream = iter([1, 2, 3])
        probe(next(stream))
        probe(next(stream))
        probe(next((k for k in [1, 2] if k > 1), None))
        probe(next((k for k in [1, 2] if k > 5), None))
    """,
    "itertools_and_functools": """
        import functools, itertools
        probe(functools.reduce(lambda a, b: a * b, [2, 3], 4))
        probe(functools.partial(lambda a, b: a - b, b=1)(3))
        for a, b in itertools.pairwise([1, 2, 3]):
            probe(b)
        for item in itertools.chain.from_iterable([[1], [2]]):
            probe(item)
        probe(list(map(lambda a, b: a + b, [1], [2]))[0])
    """,
    "attribute_hooks": """
        class Inner:
            def __init__(self):
                self.rate = 2
        class Proxy:
            def __init__(self, inner):
                self.inner = inner
            def __getattr__(self, name):
                return getattr(self.inner, name)
        proxy = Proxy(Inner())
        probe(proxy.rate)
        proxy.__setattr__("own", 3)
        probe(proxy.__getattribute__("own"))
    """,
    "properties": """
        class Box:
            def __init__(self):
                self.size = 1
            @property
            def size(self):
                return self._size
            @size.setter
            def size(self, size):
                self._size = size * 2
        box = Box()
        probe(box.size)
        box.size = 4
        probe(box._size)
    """,
    "special_methods": """
        class Stack:
            def __init__(self, *items):
                self.items = list(items)
            def __len__(self):
                return len(self.items)
            def __getitem__(self, at):
                return self.items[at]
        probe(len(Stack(1, 2)))
        probe(Stack(1, 5)[1])
    """,
    "classes": """
        class Base:
            kind = "base"
            def name(self):
                return self.kind
            @classmethod
            def make(cls):
                return cls()
        class Left(Base):
            def name(self):
                return "left " + super().name()
        class Right(Base):
            kind = "right"
        class Both(Left, Right):
            pass
        probe(Both.make().name())
        probe(type(Both()).__name__)
        probe(issubclass(Both, Right))
        probe(issubclass(Left, Right))
        probe(isinstance(Left(), Right | Left))
    """,
    "dataclasses": """
        from dataclasses import dataclass, field
        @dataclass
        class Options:
            width: int
            depth: int = 2
            rate: float = field(default=0.5)
            def __post_init__(self):
                self.total = self.width * self.depth
        options = Options(3)
        probe(options.total)
        probe(options.rate)
    """,
    "context_managers": """
        import contextlib
        class Switch:
            def __init__(self):
                self.on = False
            def __enter__(self):
                self.on = True
                return self
            def __exit__(self, *error):
                self.on = False
        switch = Switch()
        with switch as entered:
            probe(entered.on)
        probe(switch.on)
        @contextlib.contextmanager
        def numbered():
            yield 4
        with numbered() as number:
            probe(number)
    """,
    "closures_and_control_flow": """
        def counter():
            count = 0
            def step():
                nonlocal count
                count += 1
                return count
            return step
        step = counter()
        step()
        probe(step())
        for item in [1, 2]:
            if item > 5:
                break
        else:
            probe("none")
        probe(1 < 2 < 2)
        probe(None or 0 or "x")
    """,
}
# Of these it may know little, but what it claims must be true.
OPEN = {
    "long_loops": """
        total, last = 0, None
        for k in range(9, 0, -1):
            total += 1
            last = k
            probe(k)
        probe(total)
        probe(last)
        for k in range(-2, 9):
            probe(k == 0)
        for k in range(1, 9):
            probe(k == 0)
    """,
    "while_loops": """
        count, items = 0, [1, 2, 3]
        while count < 5:
            count += 1
        probe(count)
        while items:
            probe(items.pop())
        probe(len(items))
    """,
    "flag_set_in_a_late_iteration": """
        found = False
        for k in range(20):
            if k == 15:
                found = True
        probe(found)
    """,
    "sets_and_formats": """
        probe(len({1, 1, 2}))
        probe(len(set([1, 1])))
        probe(f"{3:02d}")
        probe(f"{'a'!r}")
        probe(f"{{{1}}}")
        items = [2, 1]
        items.sort()
        probe(items[0])
    """,
    "changes_through_the_dictionary": """
        class Options:
            def __init__(self, **given):
                self.depth = 1
                self.__dict__.update(given)
        probe(Options(depth=2).depth)
        options = Options()
        for name, value in dict(depth=3).items():
            setattr(options, name, value)
        probe(options.depth)
    """,
    "aliases": """
        first = second = {"a": 1}
        first |= {"a": 2}
        probe(second["a"])
        rows = [[0]] * 2
        rows[0][0] = 1
        probe(rows[1][0])
        def grow(items=[]):
            items.append(1)
            return len(items)
        grow()
        probe(grow())
        table = {"a": 1, "b": 2}
        table.popitem()
        probe("b" in table)
    """,
    "protocols": """
        class Stack:
            def __len__(self):
                return 0
            def __contains__(self, item):
                return True
        probe(bool(Stack()))
        probe(2 in Stack())
        def numbers():
            yield 1
            yield from [2, 3]
        first, second, third = numbers()
        probe(second)
        match ("a", 2):
            case ("a", size) if size > 1:
                probe(size)
    """,
    "exceptions": """
        try:
            value = {"a": 1}["b"]
        except KeyError:
            value = 2
        probe(value)
    """,
}


def in_python(source):
    seen = defaultdict(list)
    exec(source, {"probe": lambda value: seen[sys._getframe(1).f_lineno].append(value)})
    return dict(seen)


def in_the_interpreter(source, path):
    """For each line, what each of its probes may get."""
    path.write_text(source)
    project, seen = Project(), defaultdict(list)
    entries = Entries(project.module_at(str(path)), project)
    with entries.fresh(entries.module.ir) as m:
        m.execute(entries.module.ir.body)
    for call in entries.journal.all(Invocation):
        if type(call.callee) is Unknown and call.callee.name == "probe":
            options = options_of(call.call.positional[0])
            line = source.count("\n", 0, call.place.node.start) + 1
            seen[line].append([v.value if type(v) is Const else ANY for _, v in options])
    return dict(seen)


@pytest.mark.parametrize("name", DECIDED)
def test_the_interpreter_computes_what_python_does(name, tmp_path):
    source = dedent(DECIDED[name])
    expected = {line: [[value] for value in values] for line, values in in_python(source).items()}
    assert in_the_interpreter(source, tmp_path / "idiom.py") == expected


@pytest.mark.parametrize("name", OPEN)
def test_the_interpreter_allows_for_what_python_does(name, tmp_path):
    source = dedent(OPEN[name])
    found = in_the_interpreter(source, tmp_path / "idiom.py")
    for line, values in in_python(source).items():
        possible = [option for options in found.get(line, ()) for option in options]
        assert ANY in possible or all(value in possible for value in values), line
