import os

import pytest

from torchlint.project import modules
from torchlint.project.modules import Project
from torchlint.source.file import SourceFile

SCRIPT = 'if __name__ == "__main__":\n    pass\n'


def load(project, path, text=""):
    return project.load(SourceFile(str(path), text))


@pytest.mark.parametrize(
    ("files", "importer", "name", "expected"),
    [
        ("setup.py src/p/__init__.py src/p/b.py", "src/p/a.py", "p.b", "src/p/b.py"),
        ("setup.py src/p/__init__.py", "tests/a.py", "p", "src/p/__init__.py"),
        (".git p/__init__.py p/b.py", "p/q/a.py", "p.b", "p/b.py"),
        (".git run/b.py b.py", "run/a.py", "b", "run/b.py"),
        (".git work/nets/b.py", "work/tools/a.py", "nets.b", "work/nets/b.py"),
        (".git nets/b.py", "a.py", "nets", "nets/__init__.py"),
        (".git run/b/data.txt b.py", "run/a.py", "b", "b.py"),
        (".git b.py b/__init__.py", "a.py", "b", "b/__init__.py"),
        (".git __init__.py b.py", "a.py", "b", "b.py"),
        (".git __init__.py b.py", "a.py", "root.b", "b.py"),
        (".git w/__init__.py w/main.py w/b.py", "w/nets/a.py", "b", "w/b.py"),
        (".git b.py p/__init__.py p/setup.py", "p/a.py", "b", "b.py"),
        ("requirements.txt b.py", "nets/a.py", "b", "b.py"),
        ("nets/b.py", "nets/a.py", "nets.b", "nets/b.py"),
        (".git p/__init__.py p/b.py", "p/a.py", ".b", "p/b.py"),
        (".git p/__init__.py", "p/a.py", ".", "p/__init__.py"),
        (".git p/b.py p/q/__init__.py", "p/q/__init__.py", "..b", "p/b.py"),
        (".git p/__init__.py p/einops.py", "p/a.py", "einops", None),
        (".git p/__init__.py p/main.py p/timm.py", "p/a.py", "timm", None),
        (".git logging.py", "nets/a.py", "logging", None),
        (".git chunk.py", "a.py", "chunk", "chunk.py"),
        (".git code/__init__.py code/b.py", "a.py", "code.b", "code/b.py"),
        (".git profile/data.txt", "a.py", "profile", None),
        (".git p/__init__.py p/trace.py", "p/a.py", "trace", None),
        (".git nets/einops.py", "nets/einops.py", "einops", None),
        (".git transformers/setup.py", "a.py", "transformers", None),
        ("p/.git b.py", "p/a.py", "b", None),
        ("p/.git b.py", "p/a.py", "..b", None),
    ],
)
def test_import_resolution(tree, files, importer, name, expected):
    root = tree({file: SCRIPT if "main" in file else "" for file in [*files.split(), importer]})
    project = Project()
    dotted = name.lstrip(".")
    found = project.import_module(load(project, root / importer), dotted, len(name) - len(dotted))
    assert (found and os.path.relpath(found.source.path, root)) == expected


def test_one_path_gives_one_module(tree):
    root = tree({".git": "", "nets/b.py": "x = 1\n"})
    project = Project()
    importer = load(project, root / "a.py")
    module = project.import_module(importer, "nets.b")
    assert project.submodule(project.import_module(importer, "nets"), "b") is module
    assert load(project, root / "nets/b.py", "x = 1\n") is module
    assert project.submodule(module, "b") is None


def test_loaded_text_stands_in_for_the_file_until_forgotten(tree):
    root = tree({".git": "", "b.py": "saved = 1\n"})
    project = Project()
    importer = load(project, root / "a.py")
    unsaved = load(project, root / "b.py", "unsaved = 1\n")
    assert project.import_module(importer, "b") is unsaved
    project.forget(unsaved.source.path)
    assert project.import_module(importer, "b").source.text == "saved = 1\n"


@pytest.mark.parametrize("content", [b"(", b"\xff"])
def test_broken_module_is_unknown(tree, content):
    root = tree({".git": "", "b.py": content})
    project = Project()
    assert project.import_module(load(project, root / "a.py"), "b") is None


def test_least_recently_used_modules_are_dropped_between_files(tree, monkeypatch):
    monkeypatch.setattr(modules, "RETAINED_TEXT", 10)
    root = tree({".git": "", "b.py": "b = 1\n", "c.py": "c = 1\n"})
    project = Project()
    importer = load(project, root / "a.py")
    c, b = project.import_module(importer, "c"), project.import_module(importer, "b")
    assert project.import_module(importer, "c") is c
    project.begin_file()
    assert project.import_module(importer, "c") is c
    assert project.import_module(importer, "b") is not b
