"""Run a program as two gloo ranks, which meet through a file and talk over loopback."""

import json
import os
import sys
import tempfile
from datetime import timedelta

import torch.distributed as dist

PATIENCE = timedelta(seconds=60)


def is_wanted(source):
    """A program that names no world size expects a launcher."""
    return 'init_process_group("gloo"' in source and "world_size=" not in source


def outcome_of(run):
    """That of the first rank which fails, or else of rank 0."""
    with tempfile.TemporaryDirectory() as folder:
        release, keep_waiting = os.pipe()
        ranks = [_start(rank, run, folder, release) for rank in range(2)]
        outcomes = [json.loads(results.readline() or '["died", ""]') for _, results in ranks]
        os.write(keep_waiting, b"..")
        for pid, _ in ranks:
            os.waitpid(pid, 0)
    # A rank that times out closes its connections, which fails the other one too.
    error, printed = min(outcomes, key=lambda outcome: (not outcome[0], "by peer" in outcome[0]))
    # gloo words a timeout in two ways, by which of its threads notices first.
    return [error.replace("Application timeout caused pair closure", "Timed out"), printed]


def _start(rank, run, folder, release):
    reader, writer = os.pipe()
    if pid := os.fork():
        os.close(writer)
        return pid, os.fdopen(reader)
    try:
        _pose_as_launcher(rank, folder)
        os.write(writer, f"{json.dumps(run())}\n".encode())
        # As in a real job, a rank that has nothing more to do stays while the other waits for it.
        os.read(release, 1)
    finally:
        os._exit(0)


def _pose_as_launcher(rank, folder):
    os.environ.update(
        RANK=str(rank),
        LOCAL_RANK=str(rank),
        WORLD_SIZE="2",
        LOCAL_WORLD_SIZE="2",
        MASTER_ADDR="127.0.0.1",
        OMP_NUM_THREADS="1",
        GLOO_SOCKET_IFNAME="lo0" if sys.platform == "darwin" else "lo",
    )
    init_process_group = dist.init_process_group

    def join(backend, timeout=PATIENCE, **_):
        # A program's short timeout starts only once both have arrived, however busy the machine is.
        store = dist.FileStore(os.path.join(folder, "store"), 2)
        init_process_group(backend, store=store, rank=rank, world_size=2, timeout=PATIENCE)
        dist.barrier()
        dist.distributed_c10d._set_pg_timeout(timeout)

    dist.init_process_group = join
