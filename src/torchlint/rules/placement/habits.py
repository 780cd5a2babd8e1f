"""The project's habits, as a rule asks for them."""

from torchlint.project.placement import Habits
from torchlint.rules.context import Context


def habits(context: Context) -> Habits:
    return Habits(context.module, context.project, context.surroundings)
