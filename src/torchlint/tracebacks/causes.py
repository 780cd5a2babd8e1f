"""The usual causes of common errors, by a pattern for each."""

TIMEOUT = (
    r"Watchdog caught collective operation timeout|Timed out waiting \d+ ?ms for|"
    r"failed to pass monitoredBarrier|Detected mismatch between collectives"
)
NAN = r"Function '[\w:]+' returned nan values"

# The line that raises these is at fault, or is where the fault first shows.
AT_THE_LINE = {
    r"mat1 and mat2 shapes cannot be multiplied|size mismatch, m1": (
        "The last dimension of the input is not the layer's `in_features`. After a convolution, "
        "that size follows from the size of the image."
    ),
    r"size of tensor a \(\d+\) must match|Sizes of tensors must match|expects each tensor to be "
    r"equal size": (
        "Two tensors differ in shape. The usual causes are a smaller last batch, a missing "
        "`unsqueeze` or transpose, an odd size that pooling rounds down, and unpadded samples."
    ),
    r"shape '\[.{0,80}\]' is invalid for input of size": (
        "The new shape has another number of elements. Look for a batch or image size that is "
        "written as a constant."
    ),
    r"view size is not compatible with input tensor's size": (
        "The tensor is not contiguous, as after `transpose` or `permute`. Use `reshape`."
    ),
    r"to have \d+ channels, but got \d+ channels": (
        "A convolution wants its input as (batch, channels, height, width), with its "
        "`in_channels`. Images often come with the channels last, or with one or four."
    ),
    r"Expected input batch_size \(\d+\) to match target|(?:Target|target) size \(.{0,60}\) (?:must "
    r"be the same|that is different)|target tensor expected, multi-target": (
        "The loss gets predictions and targets whose shapes do not fit. Look for a `view(-1, ...)` "
        "that changes the batch size, or a missing `squeeze`."
    ),
    r"Target -?\d+ is out of bounds|index out of range in self": (
        "A label or a token id is not below the number of classes or embeddings. Both count from 0."
    ),
    r"Expected more than 1 value per channel": (
        "BatchNorm is training on a batch of one. Pass `drop_last=True` to the loader, or call "
        "`eval()` before predicting."
    ),
    r"Expected all tensors to be on the same device|Input type \(.{0,40}cuda.{0,40}\) and weight|"
    r"and weight type \(torch\.cuda|indices should be either on cpu": (
        "One tensor is on another device than the rest. The usual causes are a batch or a new "
        "tensor that was never moved, a `to(device)` whose result is dropped, and a tensor or a "
        "layer that its module keeps without registering it."
    ),
    r"(?:must|to) have the same dtype|expected (?:scalar type|dtype) \w+.{0,40} but (?:found|got)|"
    r"Found dtype \w+ but expected|"
    r"Input type \([\w:.]+\) and (?:weight|bias) type \((?!torch\.cuda)"
    r"|not implemented for '\w+'|to have one of the following scalar types|"
    r"can't be cast to the desired output type": (
        "A tensor has another dtype than this operation needs. NumPy gives float64, a new tensor "
        "is float32 even in a half-precision model, class labels and indices must be `long`, and "
        "the targets of other losses `float`."
    ),
    r"Can't call numpy\(\) on Tensor that requires grad|can't convert \S+ device type tensor": (
        "NumPy takes only a tensor on the CPU and without a graph. Use `detach().cpu().numpy()`."
    ),
    r"grad can be implicitly created only for scalar outputs": (
        "`backward()` needs a single number, so reduce the loss with `mean()`. Under DataParallel, "
        "a loss that forward returns has one value for each GPU."
    ),
    r"leaf Variable that requires grad (?:is being|has been) used in an in-place": (
        "The line writes to a parameter or another leaf. Do an update under `torch.no_grad()`, and "
        "otherwise write to a `clone()`."
    ),
    r"is a view and is being modified inplace|view was created in no_grad mode": (
        "The line writes to a view that autograd cannot follow, such as a result of `chunk` or "
        "`split`. Use the out-of-place form, or write to a `clone()`."
    ),
    r"Weights only load failed": (
        "From torch 2.6, `torch.load` accepts only tensors and plain data. Allow the class that "
        "the error names with `torch.serialization.add_safe_globals`, or save plain data. Pass "
        "`weights_only=False` only for a file that you trust, since loading can then run code."
    ),
    r"Attempting to deserialize object on (?:a )?CUDA device": (
        'The file was saved from a GPU that this machine lacks. Pass `map_location="cpu"`.'
    ),
    r"Error\(s\) in loading state_dict": (
        "The saved keys or shapes are not the model's. A prefix `module.` or `_orig_mod.` means "
        "that a wrapper was saved in place of the model inside it."
    ),
    r"torch\._dynamo\.exc\.(?!\w*Limit|\w+: [\w ]*limit )\w+": (
        "`torch.compile` could not compile this. Run with TORCHDYNAMO_DISABLE=1 to check that it "
        "works uncompiled. A branch on a tensor's value needs `fullgraph=False` or `torch.where`."
    ),
}

# These are raised after the fault, so their frames do not show it.
DELAYED = {
    r"element \d+ of tensors does not require grad": (
        "The loss has no graph. It went through `item()`, `detach()`, NumPy, `torch.tensor`, "
        "`argmax` or a comparison, or it was computed under `no_grad` or from frozen weights. "
        "Setting `requires_grad` on it hides the error, and trains nothing."
    ),
    r"Expected to have finished reduction": (
        "Some parameters got no gradient in the previous step, and DistributedDataParallel waits "
        "for all. Look for a layer that forward skips, or an output that the loss leaves out. "
        "Remove or freeze it, or pass `find_unused_parameters=True`. With "
        "TORCH_DISTRIBUTED_DEBUG=INFO the error names the parameters."
    ),
    r"Expected to mark a variable ready only once": (
        "A parameter got its gradient twice in one step. The usual cause is a reentrant checkpoint "
        "with `find_unused_parameters=True`, or around a layer that runs twice: pass "
        "`use_reentrant=False`. Another is a parameter that is used outside forward."
    ),
    NAN: (
        "The backward of this operation gave the first NaN, perhaps from an infinity that the next "
        "operation passed back. The usual causes are `sqrt`, `log`, `norm`, `std` or a division "
        "at 0, also in the branch that `torch.where` drops, and an overflow in float16. Under a "
        "GradScaler, some overflows are normal."
    ),
    r"hit config\.\w+_limit|(?:Recompile|Cache)Limit\w+|recompile limit exceeded|_limit reached": (
        "`torch.compile` compiled one function so often that it gave up. Something that the "
        "function reads keeps changing: a shape (use `dynamic=True`, or pad), a Python number or "
        "string (pass a tensor, or move it out), or the instance (compile the outer model once). "
        "TORCH_LOGS=recompiles gives every reason. If the variants are few, raise "
        "`torch._dynamo.config.recompile_limit`."
    ),
    TIMEOUT: (
        "The ranks did not all reach the same collective. Look for a barrier, a reduction or a "
        "forward that only some ranks run, a skipped batch, loaders of unequal length, or a rank "
        "that died. TORCH_DISTRIBUTED_DEBUG=DETAIL reports the first mismatch."
    ),
    r"same model across all ranks|appears not to match sizes of the same param": (
        "The ranks built different models. Look for a size or a layer that depends on the rank, "
        "on its share of the data or on chance."
    ),
}

# The cause of these is in the machine or the data.
OUTSIDE_SOURCE = {
    r"NCCL (?:[Ee]rror|failure)|nccl\w+Error": (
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

# These only follow from another error, so they count when the log shows no other.
ECHOES = {
    r"ChildFailedError|ProcessRaisedException|ProcessExitedException|CalledProcessError|"
    r"RayTaskError|RemoteTraceback": (
        "This only says that a worker failed. Its own error is further up, or in that rank's log. "
        "If there is none, a signal killed it: -9 most often means that memory ran out."
    ),
    r"Connection (?:closed|reset) by peer|Broken pipe|SignalException": (
        "Another process ended first. Look for the error in the other ranks' logs."
    ),
    r"^KeyboardInterrupt": (
        "The program was interrupted. If it hung, the frames show where it was waiting."
    ),
}
