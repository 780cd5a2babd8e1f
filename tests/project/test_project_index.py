import json
import os
from dataclasses import replace

import pytest

from torchlint.core.limits import Limits
from torchlint.project.exports import Exports
from torchlint.project.index import outlining, words
from torchlint.project.modules import Project
from torchlint.project.store import Store
from torchlint.source.decoding import read_source
from torchlint.source.file import SourceFile

WRAPPER = "torch.nn.DataParallel"
WRAPS = "import torch\nmodel = torch.nn.DataParallel(model)\n"
NN = "from torch import nn\n"


def around(path, project=None):
    source = read_source(str(path), Limits()) if path.exists() else SourceFile(str(path), "")
    return (project or Project()).around(source)


def notebook(code):
    return json.dumps({"cells": [{"cell_type": "code", "source": code}]})


def names(paths):
    return [os.path.basename(path) for path in paths]


def wraps(surroundings):
    return bool(surroundings.files_using(WRAPPER, kinds=("call", "subclass")))


@pytest.mark.parametrize(
    ("code", "kinds"),
    [
        (WRAPS, "call"),
        ("import torch.nn as N\ndef f(): return N.DataParallel(m).cuda()", "call"),
        ("from torch.nn import (\n    Linear,\n    DataParallel as DP,\n)\nDP(m)", "call import"),
        ("from torch.nn import *\nDataParallel(m)", "call"),
        ("from common import *\nnn.DataParallel(m)", "call"),
        ("from common import nn as layers\nlayers.DataParallel(m)", "call"),
        (NN + "wrap = nn.DataParallel if many else nn.Identity\nwrap(m)", "call read"),
        (NN + "class Mine(nn.DataParallel): pass", "subclass"),
        (NN + "nn.DataParallel = Mine", "assign"),
        (NN + "(a, nn.DataParallel) = b", "assign"),
        (NN + "setattr(nn, 'DataParallel', Mine)", "assign"),
        (NN + "def f(m: nn.DataParallel | None): isinstance(m, (nn.DataParallel, int))", "test"),
        (NN + "print 'Python 2'\nm = nn.DataParallel(m)", "call"),
        (NN + "print 'nn.DataParallel(m)'  # nn.DataParallel(m)", ""),
        (NN + "half_typed(\nif a: pass\nelif nn.DataParallel(m):  # why", "call"),
        (NN + "%timeit -n 3 nn.DataParallel(\n m)", "call"),
        (NN + "class Mine(  # see: (a)\n    nn.DataParallel\n): pass", "subclass"),
        (NN + "Base = (  # old\n    nn.DataParallel\n)\nclass Mine(Base): pass", "read subclass"),
        (NN + "class Mine[T](nn.DataParallel): pass", "subclass"),
        (NN + "# nn.DataParallel(m)\n'''nn.DataParallel(m)'''", ""),
        ("from torch.nn.parallel import DistributedDataParallel as DataParallel", ""),
        ("import paddle\npaddle.DataParallel(m)", ""),
        ("from a import DataParallel\nDataParallel(m)", ""),
    ],
)
def test_uses_of_a_dotted_name(tree, code, kinds):
    root = tree({".git": "", "common.py": NN, "a.py": code})
    every_kind = ("import", "call", "subclass", "assign", "test", "read")
    found = around(root / "m.py").uses(WRAPPER, kinds=every_kind)
    assert sorted({use.kind for use in found}) == kinds.split()
    for kind in "assign", "subclass":  # a search of the text comes first for these
        assert bool(around(root / "m.py").files_using(WRAPPER, kinds=(kind,))) == (kind in kinds)


def test_a_file_that_only_holds_the_word_is_not_outlined_for_a_base(tree, monkeypatch):
    root = tree({".git": "", "a.py": NN + "class A(B):\n    def f(x: nn.DataParallel): pass"})
    monkeypatch.setattr("torchlint.project.index.outlining.make_outline", None)
    assert not around(root / "m.py").files_using(WRAPPER, kinds=("subclass",))


def test_use_has_its_line_and_keywords_and_may_pass_through_another_file(tree):
    files = {
        "compat.py": "from lightning import Trainer as Runner",
        "run.py": "from compat import Runner\n\nRunner(strategy='dp', devices=n)",
    }
    root = tree({".git": "", **files})
    [use] = around(root / "m.py").uses("lightning.Trainer", kinds=("call",))
    assert use[:2] == (str(root / "run.py"), 3)
    assert use.keywords == (("strategy", "'dp'"), ("devices", ""))


@pytest.mark.parametrize(("other", "expected"), [("a.py", ["run.py"]), ("lightning.py", [])])
def test_whole_package_is_used_unless_the_project_has_its_own(tree, other, expected):
    root = tree({".git": "", other: "", "run.py": "from lightning import Fabric\nFabric()"})
    assert names(around(root / "m.py").files_using("lightning.*", kinds=("call",))) == expected


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({".git": "", "tools/train.py": WRAPS}, True),
        ({".git": "", "demo.ipynb": notebook(WRAPS)}, True),
        ({".git": "", "train.py": b"# \xe9\n" + WRAPS.encode()}, True),
        ({".git": "", ".venv/lib.py": WRAPS}, False),
        ({".git": "", ".gitignore": "old/", "old/train.py": WRAPS}, False),
        ({"nets/train.py": WRAPS}, True),
        ({"nets/__init__.py": "", "train.py": WRAPS}, True),
        ({"nets/downloads/other/train.py": WRAPS}, False),
    ],
)
def test_index_covers_the_project_and_no_more(tree, files, expected):
    assert wraps(around(tree(files) / "nets/m.py")) == expected


def test_unsaved_texts_take_the_place_of_their_files(tree):
    root = tree({".git": "", "m.py": "", "train.py": WRAPS})
    buffers = {str(root / "train.py"): ""}
    project = Project(buffers=buffers)
    assert not wraps(around(root / "m.py", project))
    assert wraps(project.around(SourceFile(str(root / "m.py"), WRAPS)))
    buffers[str(root / "new.py")] = WRAPS + "half_typed("
    project.begin_file()
    assert wraps(around(root / "m.py", project))


@pytest.mark.parametrize(
    ("name", "code", "expected"),
    [
        ("a.py", "from p.utils import x as y, z\ny()", True),
        ("a.py", "from p.utils import *\nx()", True),
        ("a.py", "import p.utils\np.utils.x.y()", True),
        ("a.py", "from p import utils as u\nu.x = 1", True),
        ("a.py", "from p import helpers\nhelpers.x", True),
        ("a.py", "import sys\nsys.path.append('p')\nfrom utils import x\nx()", True),
        ("a.py", "import p.utils  # from p.utils import x", False),
        ("a.py", "from torch.utils import x\nx()", False),
        ("q/a.py", "from utils import x\nx()", False),
        ("p/a.py", "from .utils import x\nx()", True),
        ("p/r/a.py", "from .. import utils\nutils.x", True),
        ("a.ipynb", notebook("from p.utils import x\nx()"), True),
    ],
)
def test_who_uses_a_name_of_a_file(tree, name, code, expected):
    files = {"p/__init__.py": "from . import utils as helpers", "p/utils.py": "", "q/utils.py": ""}
    root = tree({".git": "", **files, name: code})
    assert around(root / "p/utils.py").users("x") == (str(root / name),) * expected


def test_importers_of_a_package(tree):
    files = {"p/__init__.py": "", "p/a.py": "from . import x", "b.py": "from p import y"}
    root = tree({".git": "", **files})
    assert around(root / "p/__init__.py").importers() == (str(root / "b.py"), str(root / "p/a.py"))


@pytest.fixture
def family(tree):
    return tree(
        {
            ".git": "",
            "p/__init__.py": "from .net import *",
            "p/net.py": "class Net: pass\nclass Wide(Net): pass\ndef build(): pass",
            "child.py": "import p\nclass Child(p.Wide): pass",
            "main.py": "from child import Child as C\nclass Last(C): pass",
            "run.py": "from p import build\nbuild()",
            "other.py": "class Net: pass\nclass Stranger(Net): pass  # import p.net",
        }
    )


def test_importers_users_and_subclasses(family):
    net = around(family / "p/net.py")
    assert names(net.importers()) == ["__init__.py"]
    assert names(net.importers(str(family / "p/__init__.py"))) == ["child.py", "run.py"]
    assert names(net.users("build")) == ["run.py"]
    assert [found.name for found in net.subclasses("Net")] == ["Child", "Last"]
    assert (net.is_mentioned("Wide"), net.is_mentioned("net"), net.is_mentioned("Stranger")) == (
        True,
        True,
        False,
    )


@pytest.mark.parametrize(
    ("code", "name", "kind"),
    [
        ("model.layers[0].fc = new", "fc", "store"),
        ("del model.fc", "fc", "store"),
        ("model.add_module('fc', new)", "fc", "store"),
        ("model._modules[name] = new", "*", "store"),
        ("setattr(model, name, new)", "*", "store"),
        ("class A:\n def f(me): me.fc = new", "fc", "own-store"),
        ("class A:\n def f(me): me.inner.fc = new", "fc", "store"),
        ("build().fc(x)", "fc", "call"),
        ("model.fc.weight.zero_()", "fc", "read"),
        ("'model.fc = new'", "fc", None),
        ('f"{d["a"]}"\nsetattr(model, "fc", new)', "fc", "store"),
    ],
)
def test_attributes(tree, code, name, kind):
    found = around(tree({".git": "", "a.py": code}) / "m.py")
    for asked in ("store", "own-store", "call", "read"):
        assert names(found.files_with_attribute(name, asked)) == ["a.py"] * (asked == kind)


def test_line_that_is_not_python_may_do_anything_to_its_attributes(tree):
    found = around(tree({".git": "", "a.py": "model.fc = nn.Linear(4,"}) / "m.py")
    assert names(found.files_with_attribute("fc", "store")) == ["a.py"]


def test_newer_syntax_gives_the_outline_that_python_would():
    code = """import torch.nn as N, os.path
from . import a as b
from .c import *
wrap = N.DataParallel if many else N.Identity
@b.register(name="x", **more)
class Net(N.Module, b.Base[int]):
    size: N.Parameter = None
    def f(me, x: N.Linear = b.y, *rest):
        me.fc, (x.p, *x.q) = [k.r for k.s in x.t]
        me.count += 1
        del x._modules[name]
        with b.open() as x.file:
            return lambda z: isinstance(z, (N.ReLU, int)) and f"{x.u!r:{x.v}}"
if __name__ == "__main__":
    for os.w in wrap({1: b.k}): setattr(N, "Linear", None)
"""
    old, new = (outlining.make_outline(SourceFile("", code + end)) for end in ("", "type T[U] = 1"))
    assert sorted(new.uses) == sorted(old.uses)
    assert replace(new, uses=[]) == replace(old, uses=[])


def test_only_files_that_may_matter_are_parsed_and_only_once(tree, tmp_path, outlined):
    root = tree({".git": "", "train.py": WRAPS, "other.py": NN})
    for _ in range(2):
        assert wraps(around(root / "m.py", Project(store=Store(str(tmp_path / "cache")))))
    assert names(outlined) == ["train.py"]


@pytest.fixture
def outlined(monkeypatch):
    paths, make = [], outlining.make_outline
    monkeypatch.setattr(outlining, "make_outline", lambda s: paths.append(s.path) or make(s))
    return paths


def test_callers_are_found_without_reading_where_their_other_names_lead(tree, outlined):
    root = tree(
        {
            ".git": "",
            "lib/__init__.py": "from lib import nets, data",
            "lib/nets.py": "def build(): pass",
            "lib/short.py": "from lib.nets import build as make",
            "lib/data.py": "from lib.readers import read",
            "lib/readers.py": "def read(): pass",
            "builds.py": "import lib\nlib.short.make()",
            "reads.py": "import lib\nlib.data.read()",
        }
    )
    callers = Project().callers([read_source(str(root / "lib" / "nets.py"), Limits())])
    assert names(callers.paths) == ["builds.py", "__init__.py", "short.py"]
    assert "reads.py" in names(outlined) and "data.py" not in names(outlined)


def test_an_imported_definition_needs_no_outline_and_a_re_export_does(tree, outlined):
    root = tree(
        {".git": "", "nets.py": f"{NN}class Net(nn.Module): pass", "compat.py": NN, "m.py": ""}
    )
    exports, importer = Exports(Project()), str(root / "m.py")
    assert exports.imported(importer, "nets.Net") == (str(root / "nets.py"), "Net")
    assert exports.imported(importer, "compat.nn.ReLU") == ("", "torch.nn.ReLU")
    assert names(outlined) == ["compat.py"]


def test_later_run_reads_the_words_of_changed_files_only(tree, tmp_path, monkeypatch):
    root = tree({".git": "", **{f"m{n}.py": f"def f{n}(): pass" for n in range(60)}})

    def defining(*wanted):
        found = around(root / "m0.py", Project(store=Store(str(tmp_path / "cache"))))
        return [names(found.files_defining(name)) for name in wanted]

    assert defining("f1") == [["m1.py"]]
    read, words_in = [], words.words_in
    monkeypatch.setattr(words, "words_in", lambda code: read.append(code) or words_in(code))
    tree({"m1.py": "def g(): pass", "new.py": "def f3(): pass"})
    (root / "m2.py").unlink()
    assert defining("f1", "g", "f2", "f3") == [[], ["m1.py"], [], ["m3.py", "new.py"]]
    assert sorted(read) == [b"def f3(): pass", b"def g(): pass"]


def test_package_that_stars_its_own_modules_by_their_full_names(tree):
    stars = "".join(f"from nets.{name} import *\n" for name in "abc")
    modules = {f"nets/{name}.py": f"def {name}_net(): pass" for name in "abc"}
    root = tree({"nets/__init__.py": stars, "main.py": "import nets\nnets.b_net()", **modules})
    assert names(around(root / "nets" / "b.py").users("b_net")) == ["main.py"]
