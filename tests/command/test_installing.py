"""The package as users get it, outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from samples import FAULTY, FIXED
from test_notebooks import jupyter

pytestmark = pytest.mark.install

CHECKOUT = Path(__file__).resolve().parents[2]


def run(*command, check=True, **options):
    process = subprocess.run(command, capture_output=True, text=True, **options)
    assert not (check and process.returncode), process.stdout + process.stderr
    return process


def commit_all(folder):
    git = ["git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "-m", "Add everything")
    return run(*git, "rev-parse", "HEAD").stdout.strip()


@pytest.fixture
def repository(tmp_path):
    """A copy of the files that make the package, with uncommitted changes included."""
    copy = tmp_path / "torchlint"
    litter = shutil.ignore_patterns("__pycache__", "*.egg-info")
    shutil.copytree(CHECKOUT / "src", copy / "src", ignore=litter)
    for path in CHECKOUT.iterdir():
        if path.is_file() and path.name != ".git":
            shutil.copy(path, copy)
    return copy


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_installed_command_works_without_torch(workspace, repository, tmp_path, route):
    if route == "wheel":
        run(sys.executable, "-m", "build", "--wheel", repository)
        [package] = repository.glob("dist/*.whl")
    else:
        commit_all(repository)
        package = f"git+{repository.as_uri()}"
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    scripts = tmp_path / "venv" / "bin"
    run(scripts / "pip", "install", package)
    assert run(scripts / "python", "-c", "import torch", check=False).returncode == 1

    workspace.write("m.py", FAULTY)
    assert run(scripts / "torchlint", check=False).stdout.startswith("m.py:12:9: TL101 ")
    run(scripts / "python", "-m", "torchlint", "--fix")
    assert workspace.read("m.py") == FIXED


def test_pre_commit_hooks(workspace, repository, tmp_path):
    workspace.write(
        ".pre-commit-config.yaml",
        f"repos:\n- repo: {repository}\n  rev: '{commit_all(repository)}'\n"
        "  hooks: [{id: torchlint}, {id: torchlint-fix}]\n",
    )
    workspace.configure('exclude = ["vendor"]')
    workspace.write("m.py", FAULTY)
    workspace.write("vendor/m.py", FAULTY)
    workspace.write("n.ipynb", jupyter(FAULTY.decode()))
    commit_all(workspace.root)

    def hook(name):
        env = {**os.environ, "PRE_COMMIT_HOME": str(tmp_path / "hooks")}
        return run(sys.executable, "-m", "pre_commit", "run", name, "-a", check=False, env=env)

    checked = hook("torchlint")
    assert checked.returncode == 1 and "m.py:12:9: TL101" in checked.stdout
    assert "n.ipynb:cell 2:12:9: TL101" in checked.stdout
    assert workspace.read("m.py") == FAULTY
    assert "files were modified" in hook("torchlint-fix").stdout
    assert (workspace.read("m.py"), workspace.read("vendor/m.py")) == (FIXED, FAULTY)
    assert hook("torchlint").returncode == 0
