import pytest
from samples import BUG, FAULTY, FIX

from torchlint.rules import registry
from torchlint.rules.codes import defaults


@pytest.mark.parametrize(
    ("settings", "options", "reported"),
    [
        ("", "--select TL1", True),
        ("", "--select TL0,ALL", True),
        ("", "--select TL0", False),
        ("", "--select TL0 --select TL101", True),
        ("", "--ignore TL1", False),
        ("", "--select TL101 --ignore TL1", True),
        ("", "--select TL101 --ignore TL101", False),
        ('ignore = ["TL101"]', "", False),
        ('ignore = ["TL101"]', "--select TL1", True),
        ('select = ["TL101"]', "--ignore TL1", False),
        ('select = ["TL0"]', "--extend-select TL1", True),
        ("select = []", "", False),
        ('per-file-ignores = { "m.py" = ["TL1"] }', "", False),
        ('per-file-ignores = { "models/*" = ["ALL"] }', "", False),
        ('per-file-ignores = { "tests/*" = ["ALL"] }', "", True),
        ('per-file-ignores = { "!src/**" = ["TL101"] }', "", False),
    ],
)
def test_selection_decides_reports_and_fixes(workspace, settings, options, reported):
    workspace.configure(settings)
    workspace.write("models/m.py", FAULTY)
    assert workspace.run(*options.split()).codes == ["TL101"] * reported
    workspace.run("--fix", *options.split())
    assert (FIX in workspace.read("models/m.py")) == reported


@pytest.fixture
def requests(monkeypatch):
    """The environment and codes with which the rules are run."""
    seen = []
    monkeypatch.setattr(registry, "check", lambda _, __, *request: seen.append(request[:2]) or [])
    return seen


@pytest.mark.parametrize(
    ("options", "enabled"),
    [("", False), ("--select TL9", False), ("--select ALL", True), ("--extend-select TL999", True)],
)
def test_opt_in_rule_needs_all_or_its_code(workspace, monkeypatch, requests, options, enabled):
    monkeypatch.setitem(defaults(), "TL999", False)
    workspace.write("m.py", FAULTY)
    workspace.run(*options.split())
    assert [("TL999" in codes) for _, codes in requests] == [enabled]


def test_target_comes_from_option_then_setting_then_requirements(workspace, requests):
    workspace.write("m.py", FAULTY)
    workspace.write("requirements.txt", "torch>=1.7\n")
    workspace.run()
    workspace.configure('target-torch = "1.10"')
    workspace.run()
    workspace.run("--target-torch", "2.4.1")
    oldest = [environment.releases().oldest for environment, _ in requests]
    assert oldest == [(1, 7), (1, 10), (2, 4)]


def test_unchecked_files_are_reported_unless_ignored(workspace):
    workspace.write("m.py", "(")
    assert workspace.run("--select", "TL101").codes == ["TL001"]
    assert workspace.run("--ignore", "TL001").status == 0


def test_nearest_table_governs_each_file(workspace):
    workspace.configure('ignore = ["TL101"]')
    workspace.configure("", "own")
    workspace.write("other/pyproject.toml", "[tool.ruff]\n")
    workspace.write("template/pyproject.toml", "{{ not toml }}")
    for folder in ("own", "other", "template"):
        workspace.write(f"{folder}/m.py", FAULTY)
    assert workspace.run().paths == ["own/m.py"]
    assert workspace.run("--stdin-filename", "own/new.py", "-", stdin=FAULTY).codes == ["TL101"]
    assert workspace.run("-", stdin=FAULTY).codes == []


@pytest.mark.parametrize("header", ["", "[tool.torchlint]\n"])
def test_named_configuration_replaces_the_search(workspace, header):
    workspace.configure("not even toml")
    workspace.write("ci/lint.toml", header + 'exclude = ["/a.py"]')
    workspace.write("a.py", FAULTY)
    workspace.write("b.py", FAULTY)
    assert workspace.run("--config", "ci/lint.toml").paths == ["b.py"]


@pytest.mark.parametrize(
    ("settings", "options", "words"),
    [
        ("", "absent.py", ["absent.py"]),
        ("", "--selct TL1", ["--selct", "`--select`"]),
        ("", "--select tl101", ["--select", "tl101", "`TL101`"]),
        ("", "--ignore all", ["`ALL`"]),
        ("", "--target-torch new", ["--target-torch", "new"]),
        ("", "--format fancy", ["fancy", "concise"]),
        ("", "--config absent.toml", ["absent.toml"]),
        ("", "-", ["standard input"]),
        ("selekt = []", "", ["pyproject.toml", "selekt", "`select`"]),
        ('target_torch = "1.8"', "", ["`target-torch`"]),
        ('ignore = ["TL1011"]', "", ["TL1011", "`TL101`"]),
        ('select = "TL1"', "", ["list of strings"]),
        ("target-torch = 1.10", "", ["in quotes"]),
        ('per-file-ignores = { "a.py" = ["E501"] }', "", ["E501"]),
        ("per-file-ignores = []", "", ["table"]),
        ("max-depth = 99999", "", ["at most"]),
        ("max-file-size = true", "", ["whole number"]),
        ('unsafe-fixes = "yes"', "", ["true or false"]),
        ("select = [", "", ["pyproject.toml", "invalid TOML"]),
    ],
)
def test_misuse_is_named_before_anything_is_fixed(workspace, settings, options, words):
    workspace.write("a.py", FAULTY)
    workspace.write("z/m.py", FAULTY)
    workspace.configure(settings, "z")
    outcome = workspace.run("--fix", ".", *options.split())
    assert outcome.status == 2
    assert [word for word in words if word not in outcome.err] == []
    assert workspace.read("a.py") == FAULTY


@pytest.mark.parametrize(
    ("replacement", "reported"),
    [
        (BUG + b"  # noqa", False),
        (BUG + b"  #NOQA:E501,TL101 because", False),
        (BUG + b"  # type: ignore  # noqa: E501 TL1", False),
        (BUG + b"  # noqa: E501  # noqa: TL101", False),
        (b"y += \\\n 1  # noqa: TL101", False),
        (BUG + b"\n# torchlint: noqa", False),
        (BUG + b"\n# torchlint: noqa: TL101", False),
        (BUG + b"\n# flake8: noqa", False),
        (BUG + b"  # noqa: E501", True),
        (BUG + b"  # noqa: E501 but not TL101", True),
        (BUG + b"  # noqa: TL1010", True),
        (BUG + b"\n# noqa", True),
        (BUG + b"; '# noqa'", True),
        (BUG + b"; '''\n# torchlint: noqa\n'''", True),
        (BUG + b"\n# torchlint: noqa: TL301", True),
        (BUG + b"\n# flake8: noqa: E501", True),
    ],
)
def test_suppression(workspace, replacement, reported):
    source = FAULTY.replace(BUG, replacement)
    workspace.write("m.py", source)
    assert workspace.run().codes == ["TL101"] * reported
    workspace.run("--fix")
    assert (workspace.read("m.py") != source) == reported


def test_a_pasted_no_break_space_in_the_settings_is_named(workspace):
    workspace.write("m.py", FAULTY)
    workspace.configure('ignore =\u00a0["TL101"]')
    outcome = workspace.run()
    assert outcome.status == 2 and "NO-BREAK SPACE" in outcome.err and "line 2" in outcome.err
