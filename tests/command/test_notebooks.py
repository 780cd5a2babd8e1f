import json
import re

import nbformat
import pytest
from samples import FAULTY

SETUP = "import torch\nfrom torch import nn"
FORWARD = "layer = nn.Linear(4, 4)\ny = torch.sigmoid(layer(torch.randn(2, 4)))"
WRITE = "y += 1\ny.sum().backward()"
# Its fix adds a line.
READ_TWICE = """class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w):
        ctx.save_for_backward(x, w)
        return x * w

    @staticmethod
    def backward(ctx, grad):
        x = ctx.saved_tensors[0]  # "模型" 😀
        w = ctx.saved_tensors[1]
        return grad * w, grad * x


x = torch.randn(2, requires_grad=True)
torch.utils.checkpoint.checkpoint(Scale.apply, x, x, use_reentrant=False).sum().backward()"""


def notebook(*sources, lines=True, language="python"):
    """A markdown cell that mentions the bug, then a code cell for each source."""
    output = {"name": "stdout", "output_type": "stream", "text": ["y += 1 é 😀\n"]}
    cells = [{"cell_type": "markdown", "metadata": {}, "source": ["Avoid\n", "y += 1"]}]
    for source in sources:
        cell = {"cell_type": "code", "execution_count": 1, "metadata": {}, "outputs": [output]}
        cells.append({**cell, "source": source.splitlines(keepends=True) if lines else source})
    kernel = {"display_name": "Kernel", "language": language, "name": "kernel"}
    return {"cells": cells, "metadata": {"kernelspec": kernel}, "nbformat": 4, "nbformat_minor": 4}


def jupyter(*sources):
    return json.dumps(notebook(*sources), indent=1, ensure_ascii=False) + "\n"


WRITERS = {
    "jupyter": jupyter,
    "colab": lambda *cells: json.dumps(notebook(*cells), indent=2, ensure_ascii=False),
    "vscode-on-windows": lambda *cells: jupyter(*cells).replace("\n", "\r\n"),
    "byte-order-mark": lambda *cells: "\ufeff" + jupyter(*cells),
    "minified": lambda *cells: json.dumps(notebook(*cells), separators=(",", ":")),
    "one-string": lambda *cells: json.dumps(notebook(*cells, lines=False)),
}


def places(outcome):
    return [line.partition(": ")[0] for line in outcome.out.splitlines()]


def test_cells_are_one_program_and_folders_include_notebooks(workspace):
    workspace.write("work/n.ipynb", jupyter(SETUP, FORWARD, "", WRITE))
    workspace.write("work/.ipynb_checkpoints/n.ipynb", jupyter(SETUP, FORWARD, WRITE))
    outcome = workspace.run()
    assert places(outcome) == ["work/n.ipynb:cell 5:1:1"]
    assert "cell 3, line 2" in outcome.out
    shown = workspace.run("--format", "full").out
    assert " 1 | y += 1\n" in shown and "> work/n.ipynb:cell 3:2:5\n 2 | y = torch.sig" in shown


def test_moving_cells_moves_a_cached_finding(workspace):
    workspace.write("n.ipynb", jupyter(SETUP, FORWARD, WRITE))
    assert places(workspace.run()) == ["n.ipynb:cell 4:1:1"]
    workspace.write("n.ipynb", jupyter("", SETUP, FORWARD, WRITE))
    assert places(workspace.run()) == ["n.ipynb:cell 5:1:1"]


@pytest.mark.parametrize(
    "cell",
    [
        "%matplotlib inline\n!pip install 'torch \\\n  timm\n%cd (",
        "if True:\n    !echo it's here\nelse:\n    %cd ..",
        "files = !ls\nhome, name = %env HOME\n",
        "nn.Linear?\n??torch.relu\ntorch.*norm*?",
        "pip install torch\ncd /content\nls -l\nls *.py\nrm *\ncd /\ncat {path}",
        "%%bash\necho $HOME's\ny = 0",
        "#@title Notes\n\n%%writefile notes.txt\ny = 0 or not",
        "%%capture\n!pip install timm",
        "%time for step in range(3): pass\n%timeit -n 1 y = 0",
        "  steps = 1\n  print(steps)",
        "rest = (7\n  % 2\n  != 0)\ntext = '''\n%s\n!'''",
        "await fetch()",
        "time -= 1\nrun = 2\ncat = 3",
        "d = {}\nd['a=%'] = !ls\nd[1 + 1]: list = %sx ls\nprint('a=%d' % 1, f'{d=!r}')",
        "%%capture\n# Set up\n%%bash\nexport A=1\necho $A done",
        "%sql\nSELECT name FROM runs WHERE loss < 1",
        "%md # It's a title\nAnd some text.",
        "tensorboard --logdir runs\nconfig InlineBackend.figure_format = 'retina'",
        ">>> for step in range(2):\n...     print(step)\n...\n>>> !ls",
        "In [1]: if True:\n   ...:     pass",
        'f"{d["("]}"\n!ls',
        "# Half an emoji: \ud83d",
    ],
)
def test_ipython_syntax_hides_nothing(workspace, cell):
    workspace.write("n.ipynb", WRITERS["minified"](SETUP, FORWARD, cell, WRITE))
    assert places(workspace.run()) == ["n.ipynb:cell 5:1:1"]


@pytest.mark.parametrize(("magic", "place"), [("%%time\n", "2:1"), ("%time ", "1:7")])
def test_timed_code_is_checked_and_fixed(workspace, magic, place):
    workspace.write("n.ipynb", jupyter(SETUP, FORWARD, magic + WRITE))
    assert places(workspace.run()) == [f"n.ipynb:cell 4:{place}"]
    workspace.run("--fix")
    fixed = WRITE.replace("y += 1", "y = y + 1")
    assert workspace.read("n.ipynb").decode() == jupyter(SETUP, FORWARD, magic + fixed)


def test_other_languages_are_skipped(workspace):
    workspace.write("r.ipynb", json.dumps(notebook("x <- c(1, 2) %>% f", language="R")))
    mixed = notebook("SELECT * FROM runs")
    mixed["cells"][1]["metadata"] = {"vscode": {"languageId": "sql"}}
    workspace.write("mixed.ipynb", json.dumps(mixed))
    workspace.write("new.ipynb", "")
    assert workspace.run().err == "Checked 3 files: no problems.\n"


@pytest.mark.parametrize("writer", WRITERS.values(), ids=WRITERS)
def test_fixes_change_only_their_lines(workspace, writer):
    script = workspace.write("m.py", f"{SETUP}\n{READ_TWICE}")
    workspace.write("n.ipynb", writer(SETUP, "!nvidia-smi\n" + READ_TWICE, FORWARD, WRITE))
    assert workspace.run("--fix").status == 0
    fixed = script.read_text(encoding="utf-8").removeprefix(f"{SETUP}\n")
    assert fixed.count("\n") > READ_TWICE.count("\n")
    expected = writer(SETUP, "!nvidia-smi\n" + fixed, FORWARD, WRITE.replace("+=", "= y +"))
    assert workspace.read("n.ipynb").decode() == expected
    nbformat.validate(nbformat.reads(expected.lstrip("\ufeff"), 4))


def test_a_fix_can_remove_the_last_line_of_a_cell(workspace):
    workspace.write("n.ipynb", jupyter(f"{SETUP}\nfrom torch.cuda import amp", "amp.GradScaler()"))
    assert workspace.run("--fix", "--unsafe-fixes").status == 0
    assert workspace.read("n.ipynb").decode() == jupyter(SETUP, 'torch.amp.GradScaler("cuda")')


def test_noqa_works_and_is_added_in_cells(workspace):
    workspace.write("n.ipynb", jupyter(SETUP, FORWARD, "y += 1", "y.sum().backward()"))
    workspace.run("--add-noqa")
    expected = jupyter(SETUP, FORWARD, "y += 1  # noqa: TL101", "y.sum().backward()")
    assert workspace.read("n.ipynb").decode() == expected
    assert workspace.run().status == 0


def test_python_that_begins_like_a_magic_is_checked(workspace):
    workspace.write("n.ipynb", jupyter(SETUP, FORWARD, "run and y.add_(1)\ny.sum().backward()"))
    assert places(workspace.run()) == ["n.ipynb:cell 4:1:9"]


def percent(*cells):
    return "".join(f"# %%\n{cell}\n" for cell in cells)


FORMS = pytest.mark.parametrize(("name", "writer"), [("n.ipynb", jupyter), ("n.py", percent)])


def codes(outcome):
    return re.findall(r": (TL\d+) ", outcome.out)


def test_syntax_error_names_its_cell(workspace):
    workspace.write("n.ipynb", jupyter(SETUP, "x = 1\ndef broken(:\n    pass", FORWARD))
    assert workspace.run().out.startswith("n.ipynb:cell 3:2:")


@FORMS
@pytest.mark.parametrize("broken", ["for x in:\n    pass", "f(1,", "'''open", "Some notes."])
def test_a_broken_cell_costs_only_itself(workspace, name, writer, broken):
    def content(write):
        return writer(SETUP, broken, FORWARD, "print 'two'", write + "\ny.sum().backward()")

    workspace.write(name, content("y += 1"))
    assert codes(workspace.run()) == codes(workspace.run()) == ["TL001", "TL001", "TL101"]
    for option, result in [("--fix", "y = y + 1"), ("--add-noqa", "y += 1  # noqa: TL101")]:
        workspace.write(name, content("y += 1"))
        assert codes(workspace.run(option)) == codes(workspace.run()) == ["TL001", "TL001"]
        assert workspace.read(name).decode() == content(result)


@FORMS
@pytest.mark.parametrize(
    "use", ["%timeit {}", "%%timeit\nprint({})", "!echo {{{}}}", "print({}", "%%cython\n{}"]
)
def test_no_safe_fix_overlooks_a_use_that_was_skipped(workspace, name, writer, use):
    imports = "from torch.cuda.amp import autocast"
    cells = [
        SETUP,
        imports,
        "with autocast():\n    pass",
        FORWARD.replace("y =", "kept = y ="),
        WRITE,
    ]
    workspace.configure('target-torch = "2.4"')
    workspace.write(name, writer(*cells, use.format("other")))
    workspace.run("--fix", "--unsafe-fixes")
    fixed = workspace.read(name).decode()
    assert imports not in fixed and "y = y + 1" in fixed
    workspace.write(name, writer(*cells, use.format("autocast"), use.format("kept")))
    workspace.run("--fix")
    fixed = workspace.read(name).decode()
    assert imports in fixed and "y = y + 1" not in fixed
    workspace.write(name, writer(*cells, use.format("autocast")))
    workspace.run("--fix", "--unsafe-fixes")
    assert imports in workspace.read(name).decode()


@pytest.mark.parametrize(
    ("magic", "is_safe"), [("%timeit prune(model.fc)", False), ("%timeit model.forward", True)]
)
def test_a_fix_is_unsafe_if_a_magic_uses_an_attribute_that_it_names(workspace, magic, is_safe):
    code = (
        "class Net(nn.Module):\n    def __init__(self):\n        self.fc = nn.Linear(4, 4)\n"
        "    def forward(self, x):\n        return x.to(next(self.parameters()).dtype)"
    )
    workspace.write("n.ipynb", jupyter(SETUP, code, magic))
    assert workspace.run("--fix", "--select", "TL301").codes == ([] if is_safe else ["TL301"])


def test_a_noqa_in_a_broken_cell_is_not_taken_for_unused(workspace):
    workspace.write("n.ipynb", jupyter(SETUP, FORWARD, "y += 1  # noqa: TL101\ny.sum(.backward()"))
    assert codes(workspace.run("--extend-select", "TL090", "--fix")) == ["TL001"]


@pytest.mark.parametrize("marker", ["# %%", "#%% A title", "# In[3]:"])
def test_a_script_of_cells_may_hold_magics(workspace, marker):
    def script(write):
        cells = ["%matplotlib inline\n!ls 模型", "%%bash\necho it's", SETUP, FORWARD, write]
        return percent(*cells).replace("# %%\n", marker + "\n").replace("\n", "\r\n")

    workspace.write("m.py", script("%time " + WRITE))
    assert places(workspace.run()) == ["m.py:14:7"]
    assert "14 | %time y += 1\n" in workspace.run("--format", "full").out
    workspace.run("--fix")
    assert workspace.read("m.py").decode() == script("%time " + WRITE.replace("+=", "= y +"))


def test_a_marker_inside_a_class_or_a_string_divides_nothing(workspace):
    marked = FAULTY.replace(b"        y += 1", b"# %%\n        y += 1")
    workspace.write("a.py", b"# %%\nbroken(\n# %%\n" + marked)
    workspace.write("b.py", b"'''\n# %%\n%%bash\n'''\n" + FAULTY)
    workspace.write("c.py", b"%matplotlib inline\n" + FAULTY)
    assert workspace.run().codes == ["TL001", "TL101", "TL101", "TL001"]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (jupyter(SETUP)[:200], "invalid JSON"),
        (jupyter(SETUP).replace('\n "nbformat"', '\n<<<<<<< HEAD\n "nbformat"'), "merge conflict"),
        (jupyter(SETUP).encode("utf-16"), "not UTF-8"),
        (FAULTY, "invalid JSON"),
        ("[]", "no list of `cells`"),
        ('{"worksheets": []}', "format 3"),
        ('{"cells": [1]}', "`cell_type` of cell 1"),
        (jupyter(SETUP).replace('"code"', '"Code"'), "`cell_type` of cell 2"),
        ('{"cells": [{"cell_type": "code", "source": [1]}]}', "not text"),
    ],
    ids=range(9),
)
def test_broken_notebook_gets_one_line(workspace, content, reason):
    before = workspace.write("n.ipynb", content).read_bytes()
    outcome = workspace.run("--fix")
    assert outcome.codes == ["TL008"] and reason in outcome.out
    assert workspace.read("n.ipynb") == before


def test_size_limit_counts_code_not_outputs(workspace):
    workspace.configure("max-file-size = 300")
    workspace.write("small.ipynb", jupyter(SETUP, FORWARD, WRITE))
    workspace.write("large.ipynb", jupyter(SETUP, READ_TWICE))
    large, small = workspace.run().out.splitlines()
    assert "TL004" in large and "TL101" in small


def test_formats_place_findings_in_the_cell_or_in_the_json(workspace):
    content = jupyter(SETUP, FORWARD, WRITE)
    workspace.write("n.ipynb", content)
    [finding] = json.loads(workspace.run("--format", "json").out)
    assert (finding["cell"], finding["location"]) == (4, {"row": 1, "column": 1})
    line = content.splitlines().index('    "y += 1\\n",') + 1
    annotation = workspace.run("--format", "github").out
    assert f"line={line},endLine={line},col=6,endColumn=12::n.ipynb:cell 4:1:1" in annotation
