"""What torch.distributed and the frameworks on top of it make every rank do."""

import re

FSDP = "torch.distributed.fsdp.FullyShardedDataParallel"
FULLY_SHARD = (
    "torch.distributed.fsdp.fully_shard",
    "torch.distributed._composable.fsdp.fully_shard",
)

# The variables in which launchers give a process its rank.
RANK_VARIABLES = frozenset({
    "RANK", "LOCAL_RANK", "SLURM_PROCID", "SLURM_LOCALID", "OMPI_COMM_WORLD_RANK",
    "OMPI_COMM_WORLD_LOCAL_RANK", "PMI_RANK",
})  # fmt: skip
LAUNCHER = "os.environ.rank"  # the origin of their values
RANK_FUNCTIONS = frozenset({
    LAUNCHER, "torch.distributed.get_rank", "torch.distributed.get_node_local_rank",
    "deepspeed.comm.get_rank", "deepspeed.comm.get_local_rank",
})  # fmt: skip
# Attributes of accelerate, Lightning and Trainer. torch's launcher passes `--local-rank`.
RANK_ATTRIBUTES = frozenset({"global_rank", "local_rank", "process_index", "local_process_index"})
# Their attributes and methods that are true on rank 0 alone.
MAIN_FLAGS = frozenset({
    "is_main_process", "is_local_main_process", "is_global_zero", "is_world_process_zero",
    "is_local_process_zero",
})  # fmt: skip
# What is passed here is a rank: the position and the keyword of the argument.
TAKES_A_RANK = {
    "torch.distributed.init_process_group": (4, "rank"),
    "torch.utils.data.DistributedSampler": (2, "rank"),
    "torch.cuda.set_device": (0, "device"),
    "torch.nn.parallel.DistributedDataParallel": (1, "device_ids"),
}

_GROUP_POSITIONS = {
    "barrier": 0, "monitored_barrier": 0, "all_reduce": 2, "all_reduce_coalesced": 2, "reduce": 3,
    "broadcast": 2, "broadcast_object_list": 2, "all_gather": 2, "all_gather_single": 2,
    "all_gather_into_tensor": 2, "_all_gather_base": 2, "all_gather_coalesced": 2,
    "all_gather_object": 2, "gather": 3, "gather_single": 3, "gather_into_tensor": 3,
    "gather_object": 3, "scatter": 3, "scatter_object_list": 3, "reduce_scatter": 3,
    "reduce_scatter_single": 3, "reduce_scatter_tensor": 3, "_reduce_scatter_base": 3,
    "all_to_all": 2, "all_to_all_single": 4,
}  # fmt: skip
_WITH_GRADIENTS = {"all_reduce": 2, "all_gather": 1, "broadcast": 2, "reduce": 3, "gather": 2}
_TRACEABLE = {
    "all_reduce": 2, "broadcast": 2, "all_gather_single": 2, "reduce_scatter_single": 3,
    "all_to_all_single": 3,
}  # fmt: skip
# These return their result, where their namesakes in torch.distributed work in place.
FUNCTIONAL = {
    f"torch.distributed.{module}.{name}": position
    for module, positions in {
        "nn": _WITH_GRADIENTS,
        "nn.functional": _WITH_GRADIENTS,
        "functional_collectives": _TRACEABLE,
        "_functional_collectives": _TRACEABLE
        | {"all_gather_tensor": 2, "reduce_scatter_tensor": 3},
    }.items()
    for name, position in positions.items()
}
# The gather with a backward that torch recommends from each release on, the newest first.
GATHERS_WITH_GRADIENTS = {
    (2, 16): "torch.distributed.functional_collectives.all_gather_single",
    (2, 13): "torch.distributed._functional_collectives.all_gather_single",
    (0, 0): "torch.distributed.nn.functional.all_gather",
}
_DCP = "torch.distributed.checkpoint"
# Every rank of their `process_group` must call these, unless a keyword says that each works alone.
SAVING_TOGETHER = (
    *(
        f"{_DCP}.{module}{name}"
        for module in ("", "state_dict_saver.")
        for name in ("save", "async_save")
    ),
    *(f"{_DCP}.{module}load" for module in ("", "state_dict_loader.")),
)
SAVING_ALONE = {"no_dist": True, "use_collectives": False}
# With `StateDictOptions(full_state_dict=True)`, these gather a sharded model from every rank.
GATHERING_STATE = tuple(
    f"{_DCP}.state_dict.get_{part}state_dict" for part in ("", "model_", "optimizer_")
)
# The functions that every rank of a group must call, with the position of that group.
COLLECTIVES = (
    {f"torch.distributed.{name}": position for name, position in _GROUP_POSITIONS.items()}
    | FUNCTIONAL
    | dict.fromkeys(
        (
            *SAVING_TOGETHER,
            f"{FSDP}.optim_state_dict",
            f"{FSDP}.full_optim_state_dict",
            f"{FSDP}.summon_full_params",
            "accelerate.utils.broadcast",
            "accelerate.utils.broadcast_object_list",
            "accelerate.utils.gather",
            "accelerate.utils.gather_object",
            "accelerate.utils.reduce",
            "accelerate.utils.wait_for_everyone",
        ),
        -1,
    )
)
# These fill a list with what other ranks hold. Each has that list's position and keyword.
FILLING = {
    "torch.distributed.broadcast_object_list": (0, "object_list"),
    "torch.distributed.all_gather_object": (0, "object_list"),
    "torch.distributed.gather_object": (1, "object_gather_list"),
    "torch.distributed.scatter_object_list": (0, "scatter_object_output_list"),
    "torch.distributed.recv_object_list": (0, "object_list"),
    "accelerate.utils.broadcast_object_list": (0, "object_list"),
}
# These exchange no tensors.
BARRIERS = frozenset({"barrier", "monitored_barrier", "wait_for_everyone"})
GATHERS = (
    "torch.distributed.all_gather",
    "torch.distributed.all_gather_single",
    "torch.distributed.all_gather_into_tensor",
    "torch.distributed._all_gather_base",
)
# Methods that every rank must call. Only the frameworks have the first; the others are common
# names, which count on an object that is known to be a framework's.
COLLECTIVE_METHODS = frozenset({"wait_for_everyone", "gather_for_metrics", "pad_across_processes"})
COLLECTIVE_IN_FRAMEWORKS = frozenset({
    "gather", "reduce", "barrier", "broadcast", "all_gather", "all_reduce", "save_checkpoint",
})  # fmt: skip
FRAMEWORK = re.compile(
    r"accelerate\.(\w+\.)?Accelerator|(pytorch_)?lightning(_fabric)?\.(\w+\.)*(Trainer|Fabric)"
)
DEEPSPEED_ENGINE = "deepspeed.initialize"
COLLECTIVE_IN_DEEPSPEED = frozenset({"save_checkpoint"})
COLLECTIVE_IN_SHARDED_TRAINER = frozenset({"save_model"})
COLLECTIVE_IN_DTENSOR = frozenset({"full_tensor"})
# After these, a module of `fully_shard` has its whole parameters without a call of its own.
UNSHARDING = ("unshard", "register_fsdp_forward_method")
COLLECTIVE_IN_FSDP = frozenset({"state_dict", "clip_grad_norm_"})
# These get a model without freezing or running any of it.
FRAMEWORK_METHODS = frozenset({"prepare", "accumulate", "unwrap_model", "no_sync", "fit", "watch"})
# Whether Lightning 2 searches for unused parameters, by its Trainer's `strategy`.
LIGHTNING_STRATEGIES = {
    "ddp": False,
    "ddp_find_unused_parameters_false": False,
    "ddp_find_unused_parameters_true": True,
}
# With these arguments, transformers' Trainer does not use DistributedDataParallel.
OTHER_TRAINER_ENGINES = frozenset({"deepspeed", "fsdp"})
# Under these, ranks may take different numbers of steps.
UNEVEN_STEPS = frozenset({"join", "Join", "join_uneven_inputs"})
NUMBER_TESTS = frozenset({"isnan", "isinf", "isfinite"})

OUT_OF_STEP_ERRORS = (
    r"Timed out waiting \d+ms for (recv|send) operation",
    r"Watchdog caught collective operation timeout",
    r"Detected mismatch between collectives on ranks",
    r"failed to pass monitoredBarrier",
    r"gloo.*Connection (closed|reset) by peer",
    r"op\.(preamble\.length|nread) [<=]= op\.",
)
UNFINISHED_REDUCTION = r"Expected to have finished reduction in the prior iteration"
