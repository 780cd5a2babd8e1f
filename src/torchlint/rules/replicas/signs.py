"""When findings about DataParallel's replicas are held back."""

from torchlint.core.diagnostics import Hold
from torchlint.knowledge.parallelism import DATA_PARALLEL
from torchlint.project import replicas
from torchlint.rules.context import Context, Subject


def unless_used(context: Context, subject: Subject) -> Hold | None:
    """The hold for code that is common, and harmless without DataParallel."""
    is_used = replicas.uses_data_parallel(context.at(subject).surroundings)
    return None if is_used else Hold(DATA_PARALLEL, "the project is not seen to use it")


def if_ruled_out(context: Context, subject: Subject) -> Hold | None:
    """The hold for code that a model's users may well wrap."""
    around = context.at(subject).surroundings
    if replicas.switches_replicas_off(around):
        return Hold(DATA_PARALLEL, "the project switches it off in Trainer", "code")
    if replicas.rules_out_replicas(around):
        return Hold(DATA_PARALLEL, "the project uses several GPUs in another way", "code")
    return None


def unless_possible(context: Context, subject: Subject) -> Hold | None:
    """For code that matters once the project, or a trainer that it uses, makes replicas."""
    if replicas.files_that_replicate(context.at(subject).surroundings):
        return if_ruled_out(context, subject)
    return Hold(DATA_PARALLEL, "the project is not seen to use it", "code")
