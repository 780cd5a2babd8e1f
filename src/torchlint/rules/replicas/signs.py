"""When findings about DataParallel's replicas are held back.

A repository may hold many programs, so those that a file is part of are asked first.
"""

from torchlint.core.diagnostics import Hold
from torchlint.knowledge import parallelism
from torchlint.knowledge.parallelism import DATA_PARALLEL
from torchlint.project.index.surroundings import Surroundings
from torchlint.rules.context import Context, Subject


def _uses_data_parallel(around: Surroundings) -> bool:
    """Whether the project does, unless the file belongs only to programs that train without it."""
    makers = _files(around, *parallelism.REPLICATORS)
    if not makers or around.runs_with(*makers):
        return bool(makers)
    others = _files(around, *parallelism.ONE_PROCESS_EACH, *parallelism.OPTIMIZERS)
    return not around.runs_with(*others)


def _rules_out_replicas(around: Surroundings) -> bool:
    """Whether the project uses several GPUs, and only in other ways."""
    others = _files(around, *parallelism.ONE_PROCESS_EACH)
    if not others:
        return False
    makers = files_that_replicate(around)
    return not makers or (around.runs_with(*others) and not around.runs_with(*makers))


def files_that_replicate(around: Surroundings) -> tuple[str, ...]:
    """Those that use DataParallel, or a trainer that may."""
    return (
        *_files(around, *parallelism.REPLICATORS, *parallelism.REPLICATING_TRAINERS),
        *(
            use.path
            for use in around.uses(*parallelism.LIGHTNING_TRAINERS, kinds=("call",))
            if not parallelism.LIGHTNING_REPLICAS.isdisjoint(use.keywords)
        ),
    )


def _switches_replicas_off(around: Surroundings) -> bool:
    """Whether the file's programs keep Trainer from making replicas, and make none themselves."""
    switches = around.files_with_attribute(parallelism.TRAINER_GPU_COUNT, "store")
    return around.runs_with(*switches) and not _files(around, *parallelism.REPLICATORS)


def runs_in_several_processes(around: Surroundings) -> bool:
    return around.runs_with(*_files(around, *parallelism.ONE_PROCESS_EACH))


def _files(around: Surroundings, *names: str) -> tuple[str, ...]:
    return around.files_using(*names, kinds=("call", "subclass"))


def unless_used(context: Context, subject: Subject) -> Hold | None:
    """The hold for code that is common, and harmless without DataParallel."""
    is_used = _uses_data_parallel(context.at(subject).surroundings)
    return None if is_used else Hold(DATA_PARALLEL, "the project is not seen to use it")


def if_ruled_out(context: Context, subject: Subject) -> Hold | None:
    """The hold for code that a model's users may well wrap."""
    around = context.at(subject).surroundings
    if _switches_replicas_off(around):
        return Hold(DATA_PARALLEL, "the project switches it off in Trainer", "code")
    if _rules_out_replicas(around):
        return Hold(DATA_PARALLEL, "the project uses several GPUs in another way", "code")
    return None


def unless_possible(context: Context, subject: Subject) -> Hold | None:
    """For code that matters once the project, or a trainer that it uses, makes replicas."""
    if files_that_replicate(context.at(subject).surroundings):
        return if_ruled_out(context, subject)
    return Hold(DATA_PARALLEL, "the project is not seen to use it", "code")
