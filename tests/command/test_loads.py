"""Which calls of `torch.load` are shown, and which are only counted."""

import pytest

OWN = "import torch\ntorch.load(path)\n"
DOWNLOADED = (
    "import torch\nfrom huggingface_hub import hf_hub_download\n"
    "torch.load(hf_hub_download('a/b', 'weights.pt'))\n"
)


def check(workspace, source, *options):
    workspace.write("requirements.txt", "torch==2.2\n")
    workspace.write("load.py", source)
    return workspace.run(".", *options)


def test_a_load_of_any_file_is_counted_and_not_fixed(workspace):
    for _cold_then_warm in range(2):
        outcome = check(workspace, OWN, "--fix", "--unsafe-fixes")
        assert (outcome.status, outcome.codes) == (0, [])
        assert "Held back 1 finding " in outcome.err and "--extend-select TL506" in outcome.err
        assert workspace.read("load.py").decode() == OWN


def test_a_load_of_a_download_is_shown(workspace):
    outcome = check(workspace, DOWNLOADED)
    assert outcome.codes == ["TL506"] and "Held back" not in outcome.err


@pytest.mark.parametrize("option", ["--select", "--extend-select"])
@pytest.mark.parametrize("selector", ["TL506", "TL5", "ALL"])
def test_a_selector_shows_every_load(workspace, option, selector):
    assert check(workspace, OWN).codes == []
    assert check(workspace, OWN, option, selector).codes == ["TL506"]
