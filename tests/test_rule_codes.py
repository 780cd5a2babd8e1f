from tools import rule_pages
from torchlint.rules.codes import defaults
from torchlint.rules.registry import RULES


def test_the_table_of_codes_is_current():
    remedy = "run `python -m tools.rule_pages`"
    assert defaults() == {code: rule.default for code, rule in RULES.items()}, remedy
    assert rule_pages.CODES.read_text(encoding="utf-8") == rule_pages.codes_module(), remedy
