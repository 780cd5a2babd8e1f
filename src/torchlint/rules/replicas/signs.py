"""What the rules that need a sign of DataParallel share."""

from torchlint.project import replicas
from torchlint.rules.context import Context, File


def uses_data_parallel(context: Context) -> bool:
    """It may read the whole project, so ask it last."""
    around = context.surroundings
    return context.environment.is_proven_replicated or replicas.uses_data_parallel(around)


def rule_out_replicas(file: File) -> bool:
    return replicas.rules_out_replicas(file.surroundings)
