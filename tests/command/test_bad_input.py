import os
import sys
import unicodedata

import pytest
from samples import BUG, FAULTY, FIX, FIXED

from torchlint.rules import registry

MEMORY_CAP = [("RLIMIT_AS", 2 << 30)] if sys.platform == "linux" else []

UNUSUAL = {
    "bom": b"\xef\xbb\xbf" + FAULTY,
    "crlf": FAULTY.replace(b"\n", b"\r\n"),
    "cr": FAULTY.replace(b"\n", b"\r"),
    "mixed line ends": FAULTY.replace(b"):\n", b"):\r\n").replace(b"nn\n", b"nn\r"),
    "tabs": FAULTY.replace(b"    ", b"\t"),
    "form feed": FAULTY.replace(b"class", b"\fclass"),
    "no final newline": FAULTY[:-1],
    "latin-1": "# -*- coding: latin-1-unix -*- é\n".encode("latin-1") + FAULTY,
    "gbk": "#!/bin/python\n# coding=gbk\n# 模型\n".encode("gbk") + FAULTY,
    "cp932 that does not round-trip": b"# coding: cp932\n# \x87\x90\x87\x91\n" + FAULTY,
    "wide characters before": FAULTY.replace(BUG, '"é模😀"; '.encode() + BUG),
    "unicode line separators": "# \u2028 \x85 \v\n".encode() + FAULTY,
    "continuation": FAULTY.replace(b"y = torch", b"y = \\\n torch"),
    "lone backslash": b"def f():\n    \\\n    pass\n" + FAULTY,
    "space before colon": b"try:\n    pass\nexcept OSError :\n    pass\n" + FAULTY,
    "newest syntax": b'type A[T = int] = T\nf"{d["k"]}"\nt"{a}"\n' + FAULTY,
}
BROKEN = {
    "typo": (FAULTY + b"def f(:\n", 14, "TL001", "syntax error"),
    "python 2": (FAULTY + b"print 'x'\n", 14, "TL001", "syntax error"),
    "conflict": (FAULTY + b"<<<<<<< a\n=======\n>>>>>>> b\n", 14, "TL001", "merge conflict"),
    "nul": (FAULTY + b"\0", 14, "TL001", "NUL"),
    "undeclared": (FAULTY + "# 模型\n".encode("gbk"), 14, "TL002", "as utf-8"),
    "unknown codec": (b"# coding: klingon\n" + FAULTY, 1, "TL002", "klingon"),
    "binary codec": (b"# coding: hex\n" + FAULTY, 1, "TL002", "hex"),
    "utf-16": (FAULTY.decode().encode("utf-16"), 1, "TL002", "UTF-16"),
    "too large": (FAULTY + b"#" * 2_000_000, 1, "TL004", "max-file-size"),
}
NESTINGS = {
    "sum": lambda n: "a" + " + a" * n,
    "negation": lambda n: "not " * n + "a",
    "lists": lambda n: "[" * n + "]" * n,
    "parentheses": lambda n: "(" * n + "a" + ")" * n,
    "calls": lambda n: "f(" * n + ")" * n,
    "methods": lambda n: "a" + ".f()" * (n // 2),
    "lambdas": lambda n: "lambda a, b: " * n + "0",
    "elifs": lambda n: "if a: pass\n" + "elif a: pass\n" * n,
    "f-string": lambda n: 'f"{d["k"] + ' + "[" * n + "]" * n + '}"',
}


@pytest.mark.parametrize("name", UNUSUAL)
def test_unusual_file_is_located_and_fixed_byte_for_byte(workspace, name):
    source = UNUSUAL[name]
    workspace.write("模型 é.py", source)
    above = (source[: source.index(BUG)] + b"^").splitlines()
    place = (len(above), len(above[-1].decode()))
    assert workspace.run().findings == [("模型 é.py", *place, "TL101")]
    assert workspace.read("模型 é.py") == source
    assert workspace.run("--fix").status == 0
    assert workspace.read("模型 é.py") == source.replace(BUG, FIX)


@pytest.mark.parametrize("name", BROKEN)
def test_broken_file_gets_one_line_and_the_run_goes_on(workspace, name):
    source, line, code, cause = BROKEN[name]
    workspace.write("broken.py", source)
    workspace.write("user.py", b"import broken\n" + FAULTY)
    outcome = workspace.run("--fix")
    assert [(path, ln, found) for path, ln, _, found in outcome.findings] == [
        ("broken.py", line, code)
    ]
    assert outcome.status == 1 and cause in outcome.out and outcome.out.count("\n") == 1
    assert workspace.read("broken.py") == source
    assert workspace.read("user.py").endswith(FIXED)


def test_valid_python_is_never_called_a_syntax_error(workspace):
    workspace.write("a.py", "(z): int = 1\n")
    workspace.write("b.py", "z = () if a else(lambda: ())\n")
    outcome = workspace.run()
    assert "syntax error" not in outcome.out
    assert set(outcome.codes) <= {"TL001"}


@pytest.mark.parametrize("name", NESTINGS)
def test_nesting_is_checked_below_the_limit_and_refused_above_it(workspace, name):
    for depth in (950, 1_100, 120_000):
        workspace.write(f"depth_{depth}.py", FAULTY + NESTINGS[name](depth).encode() + b"\n")
    outcome = workspace.spawn(limits=MEMORY_CAP)
    assert dict(zip(outcome.paths, outcome.codes, strict=True)) == {
        "depth_950.py": "TL101",
        "depth_1100.py": "TL005",
        "depth_120000.py": "TL005",
    }


def test_limits_are_configurable(workspace):
    workspace.write("m.py", FAULTY + NESTINGS["sum"](3_000).encode())
    workspace.configure("max-depth = 4000")
    assert workspace.spawn(limits=MEMORY_CAP).codes == ["TL101"]
    workspace.configure("max-file-size = 100")
    assert workspace.run().codes == ["TL004"]
    assert workspace.run("-", stdin=FAULTY).codes == ["TL004"]


def test_named_pipe_is_not_opened(workspace):
    os.mkfifo(workspace.root / "pipe.py")
    assert workspace.run().status == 0
    assert workspace.run("pipe.py").codes == ["TL003"]


def recurse():
    return [*map(lambda _: recurse(), "x")]  # noqa: C417 - through C, which uses the stack


@pytest.mark.parametrize(("fault", "code"), [(lambda: 1 / 0, "TL006"), (recurse, "TL005")])
def test_failure_in_the_analysis_costs_one_line(workspace, monkeypatch, fault, code):
    check = registry.check

    def failing(module, *rest):
        return fault() if module.source.path.endswith("a.py") else check(module, *rest)

    monkeypatch.setattr(registry, "check", failing)
    workspace.write("a.py", FAULTY)
    workspace.write("b.py", FAULTY)
    assert workspace.run().codes == [code, "TL101"]


def test_checked_code_never_runs(workspace):
    trap = b"open('executed', 'w')\n"
    for name in ("helper", "torch", "click", "libcst", "setup"):
        workspace.write(f"{name}.py", trap)
    workspace.write("m.py", trap + b"import helper\n" + FAULTY)
    assert workspace.spawn().codes == ["TL101"]
    assert not (workspace.root / "executed").exists()


def test_heavy_libraries_are_imported_only_when_needed(workspace):
    def imported():
        report = workspace.spawn(env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}).err
        return {line.rpartition("|")[2].strip() for line in report.splitlines()}

    heavy = {"libcst", "torch", "torchlint.ir.lowering"}
    assert not imported() & heavy
    workspace.write("m.py", FAULTY)
    assert imported() & heavy == {"libcst", "torchlint.ir.lowering"}


@pytest.mark.parametrize("name", ["NO-BREAK SPACE", "IDEOGRAPHIC SPACE", "ZERO WIDTH SPACE"])
def test_an_invisible_character_in_code_is_named(workspace, name):
    char = unicodedata.lookup(name)
    workspace.write("m.py", f"a = '{char}'  #{char}\nb = f(1,{char}2)\n")
    outcome = workspace.run()
    assert outcome.findings == [("m.py", 2, 9, "TL001")] and name in outcome.out
