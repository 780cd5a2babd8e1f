"""Which of the project's programs runs into a finding."""

from torchlint.analysis.model.places import Place
from torchlint.analysis.query.programs import Program, function_around
from torchlint.core.diagnostics import Exposure
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import Rule


def of(context: Context, program: Program | None, rule: Rule, finding: Finding) -> Exposure:
    places = [subject for subject, _ in finding.related if isinstance(subject, Place)]
    if not places:
        function = function_around(context.at(finding.node).module, finding.node)
        return Exposure(not rule.is_advice, function=function)
    return Exposure(not rule.is_advice, program.leading_to(places) if program else ())
