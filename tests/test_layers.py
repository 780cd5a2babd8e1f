"""Rules ask the query layer. import-linter sees their imports, and this their attributes."""

import ast
from pathlib import Path

from torchlint import rules

MACHINERY = {"frame", "guard", "logic"}


def test_no_rule_sees_frames_or_guards():
    paths = [path for path in Path(rules.__file__).parent.rglob("*.py") if path.stem != "context"]
    seen = [
        (path.name, node.attr)
        for path in paths
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and node.attr in MACHINERY
    ]
    assert len(paths) > 50
    assert seen == []
