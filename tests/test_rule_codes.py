from torchlint.rules.codes import defaults
from torchlint.rules.registry import RULES


def test_codes_read_from_the_text_are_those_of_the_registry():
    assert defaults() == {code: rule.default for code, rule in RULES.items()}
