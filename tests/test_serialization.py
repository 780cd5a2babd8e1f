from pathlib import Path

import pytest

from torchlint.core.diagnostics import Diagnostic, Edit, Fix, Location, Related
from torchlint.engine.analyses import CODEC
from torchlint.ir import nodes, serialization
from torchlint.project.modules import Project
from torchlint.source.file import SourceFile

SHARED_NODES = """
a = 1 < f(x) < 1e999 < (2 < 3 < 4) < "é"
match a:
    case 1: pass
    case 2 | [3, *rest] if a: pass
"""


def sharing(module):
    """For each node in a walk, the position at which the walk first met that object."""
    first = {}
    return [first.setdefault(node, index) for index, node in enumerate(nodes.walk(module))]


@pytest.mark.parametrize(
    "text", [SHARED_NODES, Path(serialization.__file__).read_text()], ids=["shared", "ordinary"]
)
def test_lowered_module_survives(text):
    module = Project().load(SourceFile("/m.py", text)).ir
    loaded = serialization.load(serialization.dump(module))
    assert repr(loaded) == repr(module)
    assert sharing(loaded) == sharing(module)


def test_diagnostic_survives():
    place = Location("/\udcff.py", 1, 2, 3, 4)
    fix = Fix("title", (Edit(0, 1, "é"),), safe=True)
    diagnostic = Diagnostic("TL101", "message", place, (Related(place, "label"),), fix)
    assert CODEC.load(CODEC.dump(diagnostic)) == diagnostic


@pytest.mark.parametrize("load", [serialization.load, CODEC.load])
def test_only_known_classes_are_built(load):
    with pytest.raises(KeyError):
        load(b'{"print": []}')
