"""What a project shows about whether DataParallel replicates the modules of one of its files.

A repository may hold many programs, so those that the file is part of are asked first.
"""

from torchlint.knowledge import parallelism
from torchlint.project.index.surroundings import Surroundings


def uses_data_parallel(around: Surroundings) -> bool:
    """Whether the project does, unless the file belongs only to programs that train without it."""
    makers = _files(around, *parallelism.REPLICATORS)
    if not makers or around.runs_with(*makers):
        return bool(makers)
    others = _files(around, *parallelism.ONE_PROCESS_EACH, *parallelism.OPTIMIZERS)
    return not around.runs_with(*others)


def rules_out_replicas(around: Surroundings) -> bool:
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


def switches_replicas_off(around: Surroundings) -> bool:
    """Whether the file's programs keep Trainer from making replicas, and make none themselves."""
    switches = around.files_with_attribute(parallelism.TRAINER_GPU_COUNT, "store")
    return around.runs_with(*switches) and not _files(around, *parallelism.REPLICATORS)


def runs_in_several_processes(around: Surroundings) -> bool:
    return around.runs_with(*_files(around, *parallelism.ONE_PROCESS_EACH))


def _files(around: Surroundings, *names: str) -> tuple[str, ...]:
    return around.files_using(*names, kinds=("call", "subclass"))
