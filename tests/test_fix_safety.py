"""Programs that tempt a fix into changing a result. Each prints what it computes."""

from pathlib import Path

import pytest

from tests import programs

FOLDER = Path(__file__).parent / "fixtures" / "fixes"
SOURCES = {path.stem: path.read_text() for path in sorted(FOLDER.glob("*.py"))}
# With a copy of each saved tensor, a program runs as it was meant.
AS_MEANT = """import torch
torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda copy: copy).__enter__()
"""


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = programs.write(tmp_path_factory.mktemp("fixed"), SOURCES)
    programs.lint(folder, "--select", "TL1,TL2,TL3", "--fix")
    changed = [name for name, source in programs.read(folder).items() if source != SOURCES[name]]
    meant = {f"{name}-meant": AS_MEANT + SOURCES[name] for name in changed}
    return programs.outcomes(programs.write(folder, meant), [*changed, *meant])


@pytest.mark.parametrize("name", SOURCES)
def test_a_safe_fix_keeps_what_the_program_was_meant_to_print(name, outcomes):
    assert outcomes.get(name) == outcomes.get(f"{name}-meant")


def test_many_of_them_still_get_a_safe_fix(outcomes):
    assert sum(name in outcomes for name in SOURCES) >= len(SOURCES) / 2
