import gc
import weakref

import pytest
from samples import FAULTY

import torchlint
from torchlint.rules import registry
from torchlint.source import garbage


class Cycle:
    def __init__(self):
        self.itself = self


def test_what_a_file_leaves_behind_is_freed_once_memory_calls_for_it(workspace, monkeypatch):
    cycles, alive = weakref.WeakSet(), []

    def check(*arguments):
        alive.append(len(cycles))
        cycles.add(Cycle())
        return original(*arguments)

    original = registry.check
    monkeypatch.setattr(garbage, "MOST_YOUNG_OBJECTS", 0)
    monkeypatch.setattr(registry, "check", check)
    for name in "abc":
        workspace.write(f"{name}.py", FAULTY)
    workspace.run("--jobs=1")
    assert alive == [0, 0, 0]


@pytest.mark.parametrize("is_enabled", [True, False])
def test_a_hosts_collector_is_left_as_it_was(workspace, is_enabled):
    workspace.write("m.py", FAULTY)
    threshold = gc.get_threshold()
    if not is_enabled:
        gc.disable()
    try:
        assert torchlint.check_paths(["m.py"]) and workspace.run().codes
        assert (gc.isenabled(), gc.get_threshold()) == (is_enabled, threshold)
    finally:
        gc.enable()
