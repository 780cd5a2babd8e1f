"""The fixes of TL4, and how its reports give way to those of TL1."""

import re

import pytest

from tests import programs
from torchlint.rules.registry import RULES

PRELUDE = """from torch import nn
from elsewhere import loader

model = nn.Sequential(nn.Linear(4, 4), nn.Dropout(), nn.Linear(4, 2))
"""


@pytest.mark.parametrize("code", ["TL401", "TL410", "TL412", "TL413", "TL415", "TL419"])
def test_fix_gives_the_corrected_example(code, tmp_path):
    failing, corrected = re.findall(r"(?ms)^```python\n(.*?)^```", RULES[code].page)
    imports = "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n"
    programs.write(tmp_path, {code: imports + failing})
    programs.lint(tmp_path, "--select", code, "--fix", "--unsafe-fixes")
    assert programs.read(tmp_path) == {code: imports + corrected}


def test_a_missing_no_grad_wastes_memory_or_also_raises(tmp_path):
    loop = PRELUDE + "model.eval()\nfor x, _ in loader:\n    print(model(x){})\n"
    programs.write(tmp_path, {"raises": loop.format(".numpy()"), "wastes": loop.format("")})
    found = programs.lint(tmp_path, "--select", "TL1,TL411")
    codes = {name: [code for _, code, _ in found[name]] for name in found}
    assert codes == {"raises": ["TL108", "TL411"], "wastes": ["TL411"]}
    programs.lint(tmp_path, "--select", "TL1", "--fix")
    assert ".detach().numpy()" in programs.read(tmp_path)["raises"]
