import pytest
from samples import FAULTY


def populate(workspace, names):
    for name in names.split():
        workspace.write(name, FAULTY)


def test_folders_are_searched_in_order_without_environments(workspace):
    populate(workspace, "z.py dist/b.py a.py notes.txt .venv/m.py env/lib/m.py conda/m.py")
    workspace.write("env/pyvenv.cfg", "")
    workspace.write("conda/conda-meta/history", "")
    assert workspace.run().paths == ["a.py", "dist/b.py", "z.py"]
    assert workspace.run("z.py", "notes.txt", ".", "./a.py").paths == [
        "a.py",
        "dist/b.py",
        "notes.txt",
        "z.py",
    ]


def test_gitignore_files_nest(workspace):
    populate(workspace, "out/m.py src/gen_a.py src/gen_b.py src/m.py src/top.py top.py mine.py")
    workspace.write(".gitignore", "out/\ngen_*.py\n/top.py\n!\n\\\n")
    workspace.write("src/.gitignore", "!gen_b.py\n")
    workspace.write(".git/info/exclude", "mine.py\n")
    expected = ["src/gen_b.py", "src/m.py", "src/top.py"]
    assert workspace.run().paths == expected
    assert workspace.run("src").paths == expected
    assert workspace.run("out", "top.py").paths == ["out/m.py", "top.py"]


def test_gitignore_above_the_repository_is_not_read(workspace):
    populate(workspace, "m.py")
    workspace.write(".git/HEAD", "")
    workspace.write("../.gitignore", "*.py\n")
    assert workspace.run().paths == ["m.py"]


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ('exclude = ["vendor", "*_pb2.py"]', []),
        ('exclude = ["./src/vendor/"]', ["--exclude", "*_pb2.py"]),
        ("", ["--exclude", "src/vendor,src/*_pb2.py"]),
    ],
)
def test_named_paths_escape_exclusion_unless_it_is_forced(workspace, settings, options):
    workspace.configure(settings)
    populate(workspace, "src/m.py src/m_pb2.py src/vendor/deep/m.py")
    named = ["src/m.py", "src/m_pb2.py", "src/vendor/deep/m.py"]
    assert workspace.run(*options).paths == ["src/m.py"]
    assert workspace.run(*options, *named).paths == named
    assert workspace.run(*options, "src/vendor").paths == named[2:]
    assert workspace.run(*options, "--force-exclude", *named, "src/vendor").paths == ["src/m.py"]


def test_forced_exclusion_hides_a_nested_project(workspace):
    workspace.configure('exclude = ["vendor"]')
    workspace.configure("unknown = 1", "vendor")
    populate(workspace, "vendor/m.py")
    assert workspace.run().status == 0
    assert workspace.run("--force-exclude", "vendor/m.py").status == 0


def test_links_neither_loop_nor_repeat_a_file(workspace):
    populate(workspace, "m.py")
    links = {"loop": ".", "self.py": "self.py", "dangling.py": "absent", "alias.py": "m.py"}
    for name, target in links.items():
        (workspace.root / name).symlink_to(target)
    assert workspace.run().paths == ["m.py"]
