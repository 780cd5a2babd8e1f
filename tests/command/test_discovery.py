import os
import random
import shutil
import subprocess

import pytest
from samples import FAULTY

from torchlint.project.files import python_files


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


@pytest.mark.skipif(not shutil.which("git"), reason="git is the judge")
def test_ignore_patterns_agree_with_git(workspace):
    folders = ["", "a/", "b/", "a/a/", "a/b/", "b/a/b/", "a/m.py.d/"]
    names = ["a", "b", "*", "**", "m.py", "*.py", "[ab]", "[!a]", "?.py", "a*", "\\a", "m.py*"]
    choose = random.Random(0).choice

    def pattern():
        glob = "/".join(choose(names) for _ in range(choose([1, 1, 2, 3])))
        return choose(["", "", "/", "!", "!", "!/"]) + glob + choose(["", "", "/", " "])

    for case in range(150):
        for folder in folders:
            for name in ("m.py", "an.py"):
                workspace.write(f"{case}/{folder}{name}", "")
        for folder, count in (("", 4), ("a/", 1)):
            lines = [pattern() + choose(["\n", "\r\n"]) for _ in range(count)]
            workspace.write(f"{case}/{folder}.gitignore", "".join(lines))
    subprocess.run(["git", "init", "-q"], check=True)
    listing = ["git", "ls-files", "--others", "--exclude-per-directory=.gitignore", "*.py"]
    expected = subprocess.run(listing, check=True, capture_output=True, text=True).stdout.split()
    assert 500 < len(expected) < 1800
    assert {os.path.relpath(path) for path in python_files(os.getcwd())} == set(expected)


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        (["src/"], ["src/m.py", "src/vendor/m.py"]),
        (["src/**"], ["src/m.py", "src/vendor/m.py"]),
        (["*", "!other/"], ["src/m.py", "src/vendor/m.py"]),
        (["src/", "vendor"], ["src/m.py"]),
        (["src/*", "!src/m.py"], ["src/m.py"]),
    ],
)
def test_a_named_folder_is_checked_unless_parts_of_it_are_singled_out(
    workspace, patterns, expected
):
    populate(workspace, "src/m.py src/vendor/m.py")
    workspace.configure(f"exclude = {patterns}")
    assert workspace.run("src").paths == expected
    assert workspace.run("--force-exclude", "src").paths == workspace.run().paths
    workspace.configure("")
    workspace.write(".gitignore", "\n".join(patterns))
    assert workspace.run("src").paths == expected


@pytest.mark.parametrize("pattern", ["tests", "tests/", "tests/*", "tests/**", "/tests/unit"])
def test_per_file_ignores_reach_into_a_folder(workspace, pattern):
    populate(workspace, "m.py tests/unit/m.py")
    workspace.configure(f'per-file-ignores = {{ "{pattern}" = ["TL1"] }}')
    assert workspace.run().paths == ["m.py"]
