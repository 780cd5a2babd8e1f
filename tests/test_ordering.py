from torchlint.engine.checker import Checker
from torchlint.engine.configuration import Configurations
from torchlint.engine.discovery import discover
from torchlint.engine.options import Options
from torchlint.engine.ordering import plan

FILES = {
    "base.py": "#" * 900,
    "layers/__init__.py": "from .starred import *\n" + "#" * 800,
    "layers/starred.py": "#" * 700,
    "layers/norm.py": "#" * 600,
    "medium.py": "#" * 750,
    "small.py": "from base import Net\n",
    "large.py": "def build():\r\n    from layers import norm\r\n" + "#" * 1_000,
}


def test_importers_go_first_and_then_large_files_of_each_folder_in_turn(tmp_path):
    (tmp_path / "layers").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_bytes(text.encode())
    targets = discover([str(tmp_path)], Configurations(Options(), None))
    checker = Checker()
    batches = checker.batches(map(checker.read, targets))
    assert [task.path for task in plan(batches, [[]])] == [
        str(tmp_path / name)
        for name in (
            *("large.py", "layers/starred.py", "medium.py", "small.py"),
            *("base.py", "layers/__init__.py", "layers/norm.py"),
        )
    ]
