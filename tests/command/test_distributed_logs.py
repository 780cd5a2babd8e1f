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


def printed(rank, line):
    frames = [("/job/train.py", 1), ("/job/train.py", line), ("/env/site-packages/torch/c.py", 9)]
    return "".join(f'[rank{rank}]:   File "{path}", line {at}, in f\n' for path, at in frames)


def recorded(rank, line):
    frames = f"#0 f from /job/train.py:{line}\n#1 <module> from /job/train.py:1\n"
    return f"[rank{rank}]:[E] Stack trace of the failed collective:\n{frames}"


@pytest.mark.parametrize("stack", [printed, recorded])
def test_a_timeout_shows_where_each_rank_was(workspace, stack):
    workspace.write("train.py", "main()\nsave(model)\nloss.backward()\n")
    log = stack(2, 3) + stack(0, 2) + stack(1, 3) + TIMEOUTS[0]
    assert workspace.run("--traceback", "-", stdin=log).err.splitlines()[-4:] == [
        *("Rank 0 was at train.py:2:1.", "    save(model)"),
        *("Ranks 1, 2 were at train.py:3:1.", "    loss.backward()"),
    ]
