import pytest

from torchlint.project.environments import Environments
from torchlint.project.requirements import formats
from torchlint.project.store import Store
from torchlint.source.file import SourceFile

POETRY = "[tool.poetry.dependencies]\n"
WHEEL = "https://example.org/cu111/torch-1.8.1%2Bcu111-cp38-cp38-linux_x86_64.whl"
LOCKED = '[[package]]\nname = "torch"\nversion = "2.5.1+cpu"\n'
PYLOCKED = LOCKED.replace("package", "packages")
IN_GROUP = "marker = \"'a' in dependency_groups\""
CONDA = "https://example.org/linux-64"
MEMBER = '[[package]]\nname = "p"\nsource = {editable = "."}\n'


def releases(root, package="torch", file="nets/m.py", store=None, target=None):
    return Environments(store).of(SourceFile(str(root / file), ""), target).releases(package)


def written(found):
    """Spans such as "1.8-2.0 2.1-". A lone "-" is any release."""
    ends = ([".".join(map(str, end or ())) for end in span] for span in found.spans)
    return " ".join(sorted(map("-".join, ends)))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("torch==1.10.2+cu113  # was 1.4", "1.10-1.11"),
        ("Torch [extra] >= 1.7.*, <2, !=1.9", "1.7-2.0"),
        ("torch>=1.7.0+cu101", "1.7-"),
        ("torch~=2.1", "2.1-3.0"),
        ("torch==2.*", "2.0-3.0"),
        ("torch<=1.10.2", "-1.11"),
        ("torch<2.2.2", "-2.3"),
        ("torch>=1.8\ntorch<2", "1.8-2.0"),
        ("torch==1.8\ntorch==2.1", "1.8-1.9 2.1-2.2"),
        ("torch>=2; python_version>'3.9'\ntorch~=1.13.0; python_version<='3.9'", "1.13-1.14 2.0-"),
        ("torch\ntorch>=2; os_name=='nt'", "- 2.0-"),
        ("torch==2.1 \\\r\n    --hash=sha256:99 \\\r\n    --hash=sha256:98", "2.1-2.2"),
        ("pytorch=1.7.1=py3.8_cuda11.0", "1.7-1.8"),
        ("torch==1.8\r\n".encode("utf-16"), "1.8-1.9"),
        ("torch\ntorchaudio==0.9\npytorch-lightning==1.2\n# torch==1\n-e .\n???", "-"),
        ("-r requirements.txt\n-r pins/base.txt\n-r absent.txt", "1.5-1.6"),
        ("--constraint=pins/base.txt\ntorch", "1.5-1.6"),
        (f"torch @ {WHEEL}", "1.8-1.9"),
        (f"{WHEEL}#sha256=99 ; os_name == 'posix'", "1.8-1.9"),
        ("torch\ntorchvision==0.9.1", "1.8-1.9"),
        ("torch>=1.8\ntorchvision>=0.14,<0.17", "1.13-2.2"),
        ("torchvision==0.4.2", "1.2-1.4"),
        ("torchvision==0.2.1", "-"),
        ("torch==2.1\ntorchvision==0.9", "2.1-2.2"),
    ],
)
def test_pip_files(tree, content, expected):
    root = tree({".git": "", "pins/base.txt": "torch==1.5", "requirements.txt": content})
    assert written(releases(root)) == expected


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("requirements/train.txt", "torch>1.8", "1.8-"),
        ("requirements/docs.txt", "torch>1.8", "- 1.8-"),
        ("dev-requirements.in", "torch>=2.0", "- 2.0-"),
        ("setup.py", "# 'torch>=1.0'\nsetup(install_requires=['x', \"torch>=1.6\"])", "1.6-"),
        ("setup.py", "a = []\na.append('torch>=1.6')\nsetup(**{'install_requires': a})", "1.6-"),
        ("setup.py", "setup(install_requires=[], extras_require={'a': ['torch>=2']})", "- 2.0-"),
        ("setup.py", "print 'torch>=2'", "-"),
        ("setup.cfg", "[options]\ninstall_requires =\n    torch>=1.9  # why\n", "1.9-"),
        ("setup.cfg", "[options]\ninstall_requires = torch>=1.9\n", "1.9-"),
        ("setup.cfg", "[options]\ninstall_requires = file: pins.txt\n", "1.5-1.6"),
        ("setup.cfg", "[options.extras_require]\ngpu = torch>=1.9\n", "- 1.9-"),
        ("setup.cfg", "[options]\rinstall_requires =\r    torch>=1.9\r", "1.9-"),
        ("setup.cfg", "torch>=1.9\n", "-"),
        ("pyproject.toml", '[project]\ndependencies = ["torch (>=2.2,<3)"]', "2.2-3.0"),
        ("pyproject.toml", '[project.optional-dependencies]\npt = ["torch>=2.3"]', "- 2.3-"),
        ("pyproject.toml", '[dependency-groups]\na = ["torch<2", {include-group = "b"}]', "- -2.0"),
        ("pyproject.toml", '[tool.setuptools.dynamic]\ndependencies.file = "pins.txt"', "1.5-1.6"),
        ("pyproject.toml", POETRY + 'torch = "^2.1 || 1.12.1"', "1.12-1.13 2.1-3.0"),
        ("pyproject.toml", POETRY + 'torch = [{version = "~2.4", python = ">=3.9"}]', "2.4-2.5"),
        ("pyproject.toml", POETRY + 'torch = ">=1.8 <2"', "1.8-2.0"),
        ("pyproject.toml", POETRY + 'torchvision = "^0.15"', "2.0-2.1"),
        ("pyproject.toml", POETRY + f'torch = {{url = "{WHEEL}"}}', "1.8-1.9"),
        ("pyproject.toml", POETRY + 'torch = {version = "^2", optional = true}', "- 2.0-3.0"),
        ("pyproject.toml", '[tool.poetry.group.a.dependencies]\ntorch = "2.1.0"', "- 2.1-2.2"),
        ("pyproject.toml", POETRY + 'torch = "*"', "-"),
        ("pyproject.toml", "project = 1", "-"),
        ("pyproject.toml", "[", "-"),
        ("Pipfile", '[packages]\ntorch = "==1.9.0"\n[dev-packages]\ntorch = "*"', "1.9-1.10"),
        ("Pipfile.lock", '{"default": {"torch": {"version": "==1.9.0"}}}', "1.9-1.10"),
        ("uv.lock", LOCKED + LOCKED.replace("2.5", "2.2"), "2.2-2.3 2.5-2.6"),
        ("uv.lock", LOCKED + MEMBER + 'dependencies = [{name = "torch"}]', "2.5-2.6"),
        ("uv.lock", LOCKED + MEMBER + 'dev-dependencies.dev = [{name = "torch"}]', "- 2.5-2.6"),
        ("poetry.lock", LOCKED + 'groups = ["main"]', "2.5-2.6"),
        ("poetry.lock", LOCKED + 'category = "dev"', "- 2.5-2.6"),
        ("environment.yml", "dependencies:\n  - pytorch::pytorch=1.8.1=py3.8_0", "1.8-1.9"),
        ("conda_env.yaml", "dependencies: ['pytorch >=1.10,<2', pytorch-cuda=11.7]", "1.10-2.0"),
        ("env.yml", "dependencies:\n- pytorch 1.12.*", "1.12-1.13"),
        ("environment.yaml", "dependencies:\n- pip:\n  - torch==2.0.1", "2.0-2.1"),
        ("environment.yaml", "dependencies:\n- pip:\n  - -r pins.txt", "1.5-1.6"),
        ("environment.yml", "dependencies: [", "-"),
        ("setup.py", "def f[T](): ...\nsetup(install_requires=['torch>=1.6'])", "1.6-"),
        ("requirements/a-1-py3-none-any.whl", "torch==1.8", "-"),
        ("pixi.toml", '[dependencies]\npytorch-gpu = {version = "1.8.*"}', "1.8-1.9"),
        ("pixi.toml", '[target.win-64.pypi-dependencies]\ntorch = ">=2.1,<3"', "2.1-3.0"),
        ("pixi.toml", '[feature.cuda.dependencies]\npytorch = ">=2.1"', "- 2.1-"),
        ("pyproject.toml", '[tool.pixi.dependencies]\npytorch = "==2.1.2"', "2.1-2.2"),
        ("pixi.lock", f"- conda: {CONDA}/pytorch-2.1.0-py3.10_cuda12.1_0.tar.bz2", "2.1-2.2"),
        ("pixi.lock", f"- conda: {CONDA}/pytorch-cuda-12.1-h0.conda\n- pypi: {WHEEL}", "1.8-1.9"),
        ("pylock.toml", PYLOCKED, "2.5-2.6"),
        ("pylock.gpu.toml", PYLOCKED, "2.5-2.6"),
        ("pylock.toml", PYLOCKED + "marker = \"'gpu' in extras\"", "- 2.5-2.6"),
        ("pylock.toml", f"default-groups = ['a']\n{PYLOCKED}{IN_GROUP}", "2.5-2.6"),
    ],
)
def test_other_files(tree, name, content, expected):
    assert (
        written(releases(tree({".git": "", "pins.txt": "torch==1.5", name: content}))) == expected
    )


@pytest.mark.parametrize(
    ("main", "other", "expected"),
    [
        ("torch==1.8", "requirements-gpu.txt", "1.8-1.9 2.6-2.7"),
        ("numpy", "requirements-gpu.txt", "2.6-2.7"),
        ("torch", "requirements-gpu.txt", "- 2.6-2.7"),
        ("torch>=1.8", "requirements-dev.txt", "1.8-"),
        ("torch>=1.8", "nets/requirements-dev.txt", "1.8-"),
        ("torch>=1.8", "nets/requirements.txt", "2.6-2.7"),
    ],
)
def test_several_files(tree, main, other, expected):
    root = tree({".git": "", "requirements.txt": main, other: "torch==2.6.0"})
    assert written(releases(root)) == expected


def test_each_package_has_its_own_nearest_declaration_within_the_project(tree):
    root = tree(
        {
            "requirements.txt": "diffusers==0.9",
            "p/.git": "",
            "p/requirements.txt": "torch==1.4\ntransformers>=4.30",
            "p/new/requirements.txt": "torch==2.1",
        }
    )
    found = [releases(root, name, "p/new/m.py") for name in ("torch", "transformers", "diffusers")]
    assert list(map(written, found)) == ["2.1-2.2", "4.30-", "-"]


@pytest.mark.parametrize(
    ("content", "surely_from", "may_be_from", "declared_before"),
    [
        ("torch", False, True, False),
        ("torch>=1.13", False, True, True),
        ("torch>=2.0", True, True, False),
        ("torch==1.13.1", False, False, True),
        ("torch<2", False, False, True),
        ("torch<=2.0", False, True, False),
        ("torch>=2.4; os_name=='nt'\ntorch<2; os_name!='nt'", False, True, True),
    ],
)
def test_questions_about_torch_2(tree, content, surely_from, may_be_from, declared_before):
    found = releases(tree({"requirements.txt": content}))
    assert found.surely_from((2, 0)) is surely_from
    assert found.may_be_from((2, 0)) is may_be_from
    assert found.declared_before((2, 0)) is declared_before


def test_target_overrules_the_files(tree):
    assert written(releases(tree({"requirements.txt": "torch==1.8"}), target=(2, 4))) == "2.4-"


def test_files_that_were_read_are_listed(tree):
    root = tree({"requirements.txt": "-r pins/a.txt", "pins/a.txt": "-c ../absent.txt"})
    environments = Environments()
    environments.of(SourceFile(str(root / "m.py"), ""))
    names = ("requirements.txt", "pins/a.txt", "absent.txt")
    assert environments.requirement_files == {str(root / name) for name in names}


def test_file_is_parsed_again_only_when_it_changes(tree, tmp_path, monkeypatch):
    store = Store(str(tmp_path / "cache"))
    for content, expected in (("torch>=1.8", "1.8-"), ("torch<=1.8", "-1.9")):
        root = tree({"requirements.txt": "-r a.txt", "a.txt": content})
        cold = releases(root, store=store)
        with monkeypatch.context() as patch:
            patch.delattr(formats, "read_declarations")
            assert releases(root, store=store) == cold
        assert written(cold) == expected


@pytest.mark.parametrize(
    ("workspace", "expected"),
    [
        ("members = ['packages/*']", "2.5-2.6"),
        ("members = ['./packages/app/']", "2.5-2.6"),
        ("members = ['packages/*']\nexclude = ['packages/app']", "-"),
        ("members = ['libs/*']", "-"),
    ],
)
def test_member_of_a_workspace_has_its_lock_file(tree, workspace, expected):
    files = {"pyproject.toml": f"[tool.uv.workspace]\n{workspace}", "uv.lock": LOCKED}
    root = tree({**files, "packages/app/pyproject.toml": ""})
    assert written(releases(root, file="packages/app/src/m.py")) == expected


@pytest.mark.parametrize("newline", ["\n", "\r\n", " \n"])
@pytest.mark.parametrize(
    ("listed", "expected"), [("'torch==1.8.1'", "1.8-1.9"), ("'torch'", "2.1-"), ("[", "2.1-")]
)
def test_metadata_of_a_script_comes_first(tree, listed, expected, newline):
    lines = ["#!/bin/uv", "# /// script", "# dependencies = [", "#", f"#  {listed}", "# ]", "# ///"]
    source = SourceFile(str(tree({"requirements.txt": "torch>=2.1"}) / "m.py"), newline.join(lines))
    assert written(Environments().of(source).releases()) == expected
