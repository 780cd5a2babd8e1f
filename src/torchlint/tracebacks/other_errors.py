"""Common errors whose cause is in the machine or the data, and what to try for each."""

ADVICE = {
    r"NCCL (?:[Ee]rror|failure)|nccl\w+Error|Watchdog caught collective operation timeout": (
        "NCCL failed, which comes from the machine, the network or another rank that died. Run "
        "again with NCCL_DEBUG=INFO to see why. The usual causes are too little shared memory in "
        "a container (--shm-size), the wrong network interface (NCCL_SOCKET_IFNAME) and broken "
        "peer-to-peer access (NCCL_P2P_DISABLE=1)."
    ),
    r"(?:CUDA|HIP|MPS backend|CUDA error:) out of memory": (
        "Whether a model fits depends on the sizes and the device. Try a smaller batch, mixed "
        "precision or checkpointing, and look for other processes with nvidia-smi."
    ),
    r"device-side assert triggered|an illegal memory access": (
        "A kernel failed on the values that it got, most often an index or a label out of range. "
        "Run again with CUDA_LAUNCH_BLOCKING=1, or on the CPU, for a traceback to the right line."
    ),
    r"no kernel image is available|not compiled with CUDA|NVIDIA driver on your system": (
        "This build of torch does not match the GPU or its driver. Compare them with "
        "`python -m torch.utils.collect_env`."
    ),
    r"CUDNN_STATUS_\w+|CUBLAS_STATUS_\w+": (
        "A CUDA library failed, often for lack of memory or after an earlier kernel's error. Run "
        "again with CUDA_LAUNCH_BLOCKING=1, or on the CPU."
    ),
    r"DataLoader worker \(pid.{1,60}(?:killed by signal|exited unexpectedly)": (
        "A worker was killed, most often for lack of memory or of shared memory (--shm-size in a "
        "container). Run again with num_workers=0 to see an error of its own."
    ),
}
