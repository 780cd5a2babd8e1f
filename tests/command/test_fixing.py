import os
import re
import subprocess

import pytest
from samples import BUG, FAULTY, FIX, FIXED

from torchlint.core.diagnostics import Candidate, Diagnostic, Edit, Fix
from torchlint.rules import registry


@pytest.fixture
def rewrite(monkeypatch):
    """Replace the rules with one that rewrites a pattern, to put the fix loop under strain."""

    def install(pattern, replacement, safe=True, applies=lambda module, project: True, fixable=""):
        def check(module, project, *request):
            found = [
                Diagnostic(
                    "TL101",
                    "found",
                    module.source.locate(*match.span(1)),
                    fix=Fix("rewrite", (Edit(*match.span(1), replacement),), safe)
                    if match[1].startswith(fixable)
                    else None,
                )
                for match in re.finditer(pattern, module.source.text)
                if applies(module, project)
            ]
            return registry.Outcome(list(map(Candidate, found)), ())

        monkeypatch.setattr(registry, "check", check)
        # Unlike the real rules, this one finds things in a file of constants.
        monkeypatch.setattr("torchlint.engine.analyses.is_inert", lambda source, limits: False)

    return install


def test_second_fix_changes_nothing(workspace):
    path = workspace.write("m.py", FAULTY)
    assert "fixed 1 problem in 1 file, 0 left" in workspace.run("--fix").err
    written = path.stat()
    assert workspace.run("--fix").status == 0
    assert path.read_bytes() == FIXED
    assert (path.stat().st_ino, path.stat().st_mtime_ns) == (written.st_ino, written.st_mtime_ns)


def test_mode_and_links_are_kept_and_the_file_is_dated(workspace):
    target = workspace.write("target.txt", FAULTY)
    target.chmod(0o751)
    os.utime(target, (0, 0))
    link = workspace.root / "link.py"
    link.symlink_to(target)
    assert workspace.run("--fix").status == 0
    assert link.is_symlink() and target.read_bytes() == FIXED
    assert target.stat().st_mode & 0o777 == 0o751 and target.stat().st_mtime > 0


def test_read_only_file_is_left_alone(workspace):
    workspace.write("m.py", FAULTY).chmod(0o444)
    assert workspace.run("--fix").codes == ["TL007", "TL101"]
    assert workspace.read("m.py") == FAULTY


def test_full_disk_loses_nothing_and_leaves_nothing(workspace):
    source = FAULTY + b"#" * 10_000
    workspace.write("m.py", source)
    outcome = workspace.spawn("--fix", "--no-cache", limits=[("RLIMIT_FSIZE", 4096)])
    assert (outcome.status, outcome.codes) == (1, ["TL007", "TL101"])
    assert workspace.read("m.py") == source
    assert sorted(os.listdir()) == ["m.py", "pyproject.toml"]


def test_interrupt_while_writing_loses_nothing(workspace, monkeypatch):
    def interrupt(descriptor):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    workspace.write("m.py", FAULTY)
    assert workspace.run("--fix", "--no-cache").status == 130
    assert workspace.read("m.py") == FAULTY
    assert sorted(os.listdir()) == ["m.py", "pyproject.toml"]


def test_edit_made_during_the_check_is_not_overwritten(workspace, rewrite):
    rewrite("(old)", "new", applies=lambda *_: workspace.write("m.py", "saved = 1\n"))
    workspace.write("m.py", "old = 1\n")
    assert "TL007" in workspace.run("--fix").codes
    assert workspace.read("m.py") == b"saved = 1\n"


def test_overlapping_fixes_take_turns(workspace, rewrite):
    rewrite("(?=(aa))", "a")
    workspace.write("m.py", "aaaaaaaaa = 1\n")
    assert workspace.run("--fix").status == 0
    assert workspace.read("m.py") == b"a = 1\n"


@pytest.mark.parametrize(
    ("source", "fixed"),
    [
        (b"old\nold + stays\nold\n", b"new\nold + stays\nnew\n"),
        (b"old\nold + causes\nold\n", b"new\nold + causes\nnew\n"),
    ],
    ids=["its finding stays", "it causes another"],
)
def test_a_fix_that_is_no_cure_is_left_out_as_unsafe(workspace, rewrite, source, fixed):
    rewrite(r"(old|new(?= \+ stays)|(?<=new \+ )causes)", "new", fixable="old")
    workspace.write("m.py", source)
    outcome = workspace.run("--fix")
    assert outcome.codes == ["TL101"] and "fixed 2 problems" in outcome.err
    assert "--unsafe-fixes" in outcome.err and workspace.read("m.py") == fixed
    workspace.run("--fix", "--unsafe-fixes")
    assert b"old" not in workspace.read("m.py")


@pytest.mark.parametrize(
    ("replacement", "cause"),
    [
        ("(", "does not parse"),
        ("b=1, b=2", "does not compile"),
        ("old", "never settles"),
        ("模", "cannot be written in latin-1"),
    ],
)
def test_faulty_fix_is_discarded(workspace, rewrite, replacement, cause):
    rewrite("(old)", replacement)
    source = b"# coding: latin-1\nf(old)\n"
    workspace.write("m.py", source)
    outcome = workspace.run("--fix")
    assert outcome.codes == ["TL007", "TL101"] and cause in outcome.out
    assert workspace.read("m.py") == source


@pytest.mark.parametrize(
    ("settings", "options", "expected"),
    [
        ("", ["--fix"], b"old\n"),
        ("", ["--unsafe-fixes"], b"old\n"),
        ("", ["--fix", "--unsafe-fixes"], b"new\n"),
        ("unsafe-fixes = true", ["--fix"], b"new\n"),
        ("unsafe-fixes = true", ["--fix", "--no-unsafe-fixes"], b"old\n"),
    ],
)
def test_unsafe_fixes_must_be_asked_for(workspace, rewrite, settings, options, expected):
    rewrite("(old)", "new", safe=False)
    workspace.configure(settings)
    workspace.write("m.py", "old\n")
    workspace.run(*options)
    assert workspace.read("m.py") == expected


def test_importers_of_a_fixed_file_are_checked_again(workspace, rewrite):
    def once_z_is_fixed(module, project):
        z = project.import_module(module, "z")
        return z is None or "new" in z.source.text

    rewrite("(old)", "new", applies=once_z_is_fixed)
    workspace.write("a.py", "old\n")
    workspace.write("z.py", "old\n")
    assert "fixed 2 problems in 2 files" in workspace.run("--fix").err
    assert workspace.read("a.py") == b"new\n"


@pytest.mark.parametrize(
    "source",
    [
        FAULTY,
        FAULTY.rstrip(),
        FAULTY.replace(b"\n", b"\r\n"),
        FAULTY.replace(b"\n", b"\r"),
        b"# coding: latin-1\n" + FAULTY + b"# \xe9\n",
    ],
    ids=["plain", "no final newline", "crlf", "cr", "latin-1"],
)
def test_diff_writes_nothing_and_git_can_apply_it(workspace, source):
    workspace.write("my models/m.py", source)
    workspace.write("broken.py", "(")
    outcome = workspace.run("--diff", "--fix")
    assert outcome.status == 1 and "TL001" in outcome.err
    assert workspace.read("my models/m.py") == source
    subprocess.run(["git", "init", "-q"], check=True)
    subprocess.run(["git", "apply"], input=outcome.stdout, check=True)
    assert workspace.read("my models/m.py") == source.replace(BUG, FIX)
    assert workspace.run("--diff", "my models").status == 0


@pytest.mark.parametrize(
    ("source", "printed", "status"),
    [(FAULTY, FIXED, 0), (FIXED, FIXED, 0), (b"\xff(", b"\xff(", 1)],
)
def test_fixing_standard_input_always_prints_the_source(workspace, source, printed, status):
    workspace.write("m.py", "on_disk = 1\n")
    outcome = workspace.run("--fix", "--stdin-filename", "m.py", "-", stdin=source)
    assert (outcome.status, outcome.stdout) == (status, printed)
    assert workspace.read("m.py") == b"on_disk = 1\n"
