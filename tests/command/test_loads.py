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


@pytest.mark.parametrize(
    ("fetch", "path", "is_shown"),
    [
        ("open(args.path, 'wb').write(requests.get(url).content)", "args.path", True),
        ("open(args.data, 'wb').write(requests.get(url).content)", "args.path", False),
        ("requests.get(url); open(args.path, 'rb')", "args.path", False),
        ("reply = requests.get(url)", "io.BytesIO(reply.content)", True),
        ("fetch(url, args.path)", "args.path", True),
        ("fetch(url, 'net.pt')", "'net.pt'", True),
        ("fetch(url, 'data.zip')", "'net.pt'", False),
        ("hub.hf_hub_download('a/b', args.name, local_dir='.')", "args.name", True),
        ("hub.hf_hub_download('a/b', args.name)", "args.name", False),
        ("os.system(f'wget {url} -O {args.path}')", "args.path", True),
        ("os.system(f'chmod a+r {args.path}')", "args.path", False),
    ],
)
def test_a_load_is_shown_if_its_function_downloads_the_file(workspace, fetch, path, is_shown):
    source = "import io, os, requests, torch, huggingface_hub as hub\n"
    source += "def fetch(url, to): open(to, 'wb').write(requests.get(url).content)\n"
    source += f"def load(args, url):\n    {fetch}\n    return torch.load({path})\n"
    assert check(workspace, source).codes == ["TL506"] * is_shown


@pytest.mark.parametrize("option", ["--select", "--extend-select"])
@pytest.mark.parametrize("selector", ["TL506", "TL5", "ALL"])
def test_a_selector_shows_every_load(workspace, option, selector):
    assert check(workspace, OWN).codes == []
    assert check(workspace, OWN, option, selector).codes == ["TL506"]
