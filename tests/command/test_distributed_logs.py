"""`--traceback` leads from the errors of a job of several ranks to their line."""

import pytest

LONE_BARRIER = """import torch.distributed as dist

if dist.get_rank() == 0:
    dist.barrier()
"""
TIMEOUTS = [
    "[rank0]: RuntimeError: [gloo/transport/tcp/unbound_buffer.cc:78] Timed out waiting 1800000ms "
    "for recv operation to complete",
    "[rank0]:[E ProcessGroupNCCL.cpp:563] [Rank 0] Watchdog caught collective operation timeout: "
    "WorkNCCL(SeqNum=7, OpType=ALLREDUCE, NumelIn=1, Timeout(ms)=600000) ran for 600012 "
    "milliseconds before timing out.",
    "RuntimeError: Detected mismatch between collectives on ranks. Rank 0 is running collective",
]


@pytest.mark.parametrize("log", TIMEOUTS)
def test_a_timeout_leads_to_the_call_that_one_rank_makes(workspace, log):
    workspace.write("train.py", LONE_BARRIER)
    outcome = workspace.run("--traceback", "-", stdin=log)
    assert outcome.findings == [("train.py", 4, 5, "TL604")]
