"""The names by which a program shows how it uses several GPUs. A star stands for a package."""

DATA_PARALLEL = "DataParallel"
REPLICATING_FUNCTIONS = tuple(
    f"torch.nn.{module}{name}"
    for module in ("", "parallel.", "parallel.data_parallel.", "parallel.replicate.")
    for name in ("data_parallel", "replicate")
)
# Like transformers' Trainer, these wrap a model in DataParallel when one process sees several GPUs.
OTHER_TRAINERS = (
    "sentence_transformers.SentenceTransformerTrainer",
    "trl.SFTTrainer",
    "trl.DPOTrainer",
    "trl.RewardTrainer",
)
# Setting this attribute of their arguments is the usual way to stop that.
TRAINER_GPU_COUNT = "_n_gpu"
# Before Lightning 2, these keywords of its Trainer could ask for DataParallel.
LIGHTNING_TRAINERS = ("pytorch_lightning.Trainer", "lightning.Trainer", "lightning.pytorch.Trainer")
LIGHTNING_REPLICAS = frozenset(
    (keyword, repr(value))
    for keyword in ("strategy", "accelerator", "distributed_backend")
    for value in ("dp", "ddp2")
)
# These give each GPU a process, and make no replicas.
ONE_PROCESS_EACH = (
    "torch.nn.parallel.DistributedDataParallel",
    "torch.nn.parallel.distributed.DistributedDataParallel",
    "torch.distributed.init_process_group",
    "torch.distributed.fsdp.*",
    "torch.distributed._composable.*",
    "accelerate.Accelerator",
    "accelerate.accelerator.Accelerator",
    "apex.parallel.DistributedDataParallel",
    "deepspeed.initialize",
    "deepspeed.init_distributed",
    "horovod.torch.*",
    "lightning.*",
    "lightning_fabric.*",
    "pytorch_lightning.*",
)
