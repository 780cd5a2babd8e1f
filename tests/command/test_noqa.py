"""`--add-noqa`, and the report of unused suppressions."""

import pytest
from flake8.violation import Violation
from samples import BUG, FAULTY, FIX, FIXED

from torchlint.cli import checking

UNUSED = ("--extend-select", "TL090")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("y += 1", "y += 1  # noqa: TL101"),
        ("y += 1  # type: ignore", "y += 1  # type: ignore  # noqa: TL101"),
        ("y += 1  # noqa: E501 is long", "y += 1  # noqa: E501, TL101 is long"),
        ("y += 1  # noqa: E501 fp16 only", "y += 1  # noqa: E501, TL101 fp16 only"),
        ("y += 1  # noqa: E501 W291 FP16 only", "y += 1  # noqa: E501 W291, TL101 FP16 only"),
        ("y += 1  # noqa: E501, bf16", "y += 1  # noqa: E501, TL101, bf16"),
        ("y += 1  # noqa:fp16 only", "y += 1  # noqa: TL101 fp16 only"),
        ('y += len(f"{d["# noqa"]}")', 'y += len(f"{d["# noqa"]}")  # noqa: TL101'),
        ('y += len(f"{d[\n1]:#x}")', 'y += len(f"{d[\n1]:#x}")  # noqa: TL101'),
        ("y += len('# noqa: E1')", "y += len('# noqa: E1')  # noqa: TL101"),
        ("y += \\\n 1", "y += \\\n 1  # noqa: TL101"),
        ("y += len('''\n''')", "y += len('''\n''')  # noqa: TL101"),
        ("y += (\n1)", "y += (  # noqa: TL101\n1)"),
    ],
)
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_add_noqa_silences_and_changes_nothing_else(workspace, before, after, newline):
    def source(line):
        return FAULTY.replace(BUG, line.encode()).replace(b"\n", newline)

    workspace.write("m.py", source(before))
    outcome = workspace.run("--add-noqa")
    assert (outcome.status, outcome.out) == (0, "") and "silenced 1 problem" in outcome.err
    assert workspace.read("m.py") == source(after)
    assert workspace.run(*UNUSED).status == 0


def test_add_noqa_never_hides_an_unchecked_file(workspace):
    workspace.write("broken.py", "def (")
    workspace.write("locked.py", FAULTY).chmod(0o444)
    assert workspace.run("--add-noqa").codes == ["TL001", "TL007", "TL101"]
    assert (workspace.read("broken.py"), workspace.read("locked.py")) == (b"def (", FAULTY)


def test_add_noqa_leaves_a_file_that_changed_during_the_run(workspace, monkeypatch):
    def check_then_edit(*arguments, **options):
        reports = check(*arguments, **options)
        workspace.write("m.py", b"import os\n" + FAULTY)
        return reports

    check = checking.check_files
    monkeypatch.setattr(checking, "check_files", check_then_edit)
    workspace.write("m.py", FAULTY)
    assert workspace.run("--add-noqa").codes == ["TL007", "TL101"]
    assert workspace.read("m.py") == b"import os\n" + FAULTY


def test_a_line_is_silenced_when_flake8_would_silence_it(workspace):
    colons = ["", ":", ": ", ":  ", " : ", " ", ":,", "-"]
    lists = ["", "on purpose", "TL", "TL101", "E501", "E501,TL1", "E501 fp16 TL101", "fp16 only"]
    lines = [f"torch.symeig(a)  # noqa{colon}{codes}" for colon in colons for codes in lists]
    lines = [line.replace("TL101", "TL501").replace("TL1", "TL5") for line in lines]
    workspace.write("m.py", "\n".join(["import torch", *lines]))
    expected = [
        line
        for line in lines
        if not Violation("TL501", "m.py", 1, 1, "", line).is_inline_ignored(disable_noqa=False)
    ]
    assert expected
    assert [lines[line - 2] for _, line, _, _ in workspace.run().findings] == expected


def test_add_noqa_as_a_patch_and_on_standard_input(workspace):
    workspace.write("m.py", FAULTY)
    assert "+        y += 1  # noqa: TL101\n" in workspace.run("--add-noqa", "--diff").out
    piped = workspace.run("--add-noqa", "-", stdin=FAULTY)
    assert piped.stdout == FAULTY.replace(BUG, BUG + b"  # noqa: TL101")
    assert workspace.read("m.py") == FAULTY


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("  # noqa: TL101", ""),
        ("  # noqa: TL999", ""),
        ("  # noqa: TL1", ""),
        ("  # noqa:E501,TL101 is long", "  # noqa: E501 is long"),
        ("  # type: ignore  # noqa: TL101", "  # type: ignore"),
        ("  # noqa: TL101  # shift", "  # shift"),
        ("\n# torchlint: noqa: TL301", ""),
    ],
)
def test_unused_noqa_is_opt_in_and_removed(workspace, before, after):
    workspace.write("m.py", FIXED.replace(FIX, FIX + before.encode()))
    assert workspace.run().status == workspace.run("--select", "TL").status == 0
    assert workspace.run(*UNUSED).codes == ["TL090"]
    assert workspace.run(*UNUSED, "--fix").status == 0
    assert workspace.read("m.py") == FIXED.replace(FIX, FIX + after.encode())


def test_used_code_stays_beside_an_unused_one(workspace):
    workspace.write("m.py", FAULTY.replace(BUG, BUG + b"  # noqa: TL301, TL101"))
    workspace.run(*UNUSED, "--fix")
    assert workspace.read("m.py") == FAULTY.replace(BUG, BUG + b"  # noqa: TL101")


def test_removing_an_explanation_is_unsafe(workspace):
    workspace.write("m.py", FIXED.replace(FIX, FIX + b"  # noqa: TL101 never trained"))
    assert workspace.run(*UNUSED, "--fix").codes == ["TL090"]
    workspace.run(*UNUSED, "--fix", "--unsafe-fixes")
    assert workspace.read("m.py") == FIXED


@pytest.mark.parametrize("codes", ["", ": E501", ": TL301", ": TL3", ": TL006", ": TL101, TL090"])
def test_noqa_that_may_be_in_use_is_left_alone(workspace, codes):
    workspace.write("m.py", FIXED.replace(FIX, FIX + f"  # noqa{codes}".encode()))
    assert workspace.run(*UNUSED, "--ignore", "TL301").status == 0


def test_a_comment_silences_one_use_of_a_name_that_is_reported_once(workspace):
    use, silenced = "torch.range(0, 1)\n", "torch.range(0, 1)  # noqa: TL502\n"
    workspace.write("m.py", "import torch\n" + (silenced + use) * 2)
    assert workspace.run(*UNUSED).findings == [("m.py", 3, 1, "TL502")]
    assert workspace.run("--add-noqa").status == 0
    assert workspace.read("m.py").decode() == "import torch\n" + silenced * 4
    assert workspace.run(*UNUSED).status == 0


@pytest.mark.parametrize(
    ("source", "note"),
    [
        (b"# flake8: noqa\n" + FAULTY, " A file-level noqa silenced 1 finding."),
        (b"# torchlint: noqa: TL1\n" + FAULTY, " A file-level noqa silenced 1 finding."),
        (b"# flake8: noqa\n" + FIXED, ""),
        (b"# flake8: noqa\n" + FAULTY.replace(BUG, BUG + b"  # noqa: TL101"), ""),
    ],
)
def test_the_summary_counts_what_only_a_file_level_noqa_hides(workspace, source, note):
    workspace.write("m.py", source)
    outcome = workspace.run("--fix")
    assert (outcome.status, outcome.err) == (0, f"Checked 1 file: no problems.{note}\n")
    assert workspace.read("m.py") == source
