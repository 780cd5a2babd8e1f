"""What DataParallel and DistributedDataParallel have of their own. A test holds it to torch."""

DATA_PARALLEL = "torch.nn.DataParallel"
DISTRIBUTED = "torch.nn.parallel.DistributedDataParallel"
# It averages gradients through hooks on the parameters, whichever way the model is called.
APEX = "apex.parallel.DistributedDataParallel"

_OF_ANY_MODULE = frozenset({
    "T_destination", "add_module", "apply", "bfloat16", "buffers", "call_super_init", "children",
    "compile", "cpu", "cuda", "double", "dump_patches", "eval", "extra_repr", "float", "forward",
    "get_buffer", "get_extra_state", "get_parameter", "get_submodule", "half", "ipu",
    "load_state_dict", "modules", "mtia", "named_buffers", "named_children", "named_modules",
    "named_parameters", "parameters", "register_backward_hook", "register_buffer",
    "register_forward_hook", "register_forward_pre_hook", "register_full_backward_hook",
    "register_full_backward_pre_hook", "register_load_state_dict_post_hook",
    "register_load_state_dict_pre_hook", "register_module", "register_parameter",
    "register_state_dict_post_hook", "register_state_dict_pre_hook", "requires_grad_",
    "set_extra_state", "set_submodule", "share_memory", "state_dict", "to", "to_empty", "train",
    "training", "type", "xpu", "zero_grad",
})  # fmt: skip
_OF_BOTH = _OF_ANY_MODULE | {"device_ids", "dim", "gather", "module", "output_device", "scatter"}

# The public ones, with those that only some options or some older releases have.
ATTRIBUTES = {
    DATA_PARALLEL: _OF_BOTH | {"parallel_apply", "replicate", "src_device_obj"},
    DISTRIBUTED: _OF_BOTH | {
        "batched_grad_copy", "broadcast_bucket_size", "broadcast_buffers", "bucket_bytes_cap",
        "bucket_bytes_cap_default", "bucket_bytes_cap_list", "buffer_hook", "device",
        "device_mesh", "device_type", "find_unused_parameters", "forward_sync_buffers",
        "gradient_as_bucket_view", "is_multi_device_module", "join", "join_device", "join_hook",
        "join_process_group", "logger", "mixed_precision", "modules_buffers", "modules_params",
        "named_module_buffers", "no_sync", "num_iterations", "parallel_apply",
        "parameters_to_ignore", "process_group", "reducer", "register_comm_hook",
        "require_backward_grad_sync", "require_forward_param_sync",
        "skip_all_reduce_unused_params", "static_graph", "to_kwargs",
        "use_side_stream_for_tensor_copies", "will_sync_module_buffers",
    },
}  # fmt: skip
ATTRIBUTES[APEX] = ATTRIBUTES[DISTRIBUTED] | {
    "allreduce_buffers", "delay_allreduce", "disable_allreduce", "enable_allreduce",
    "needs_refresh", "world_size",
}  # fmt: skip
