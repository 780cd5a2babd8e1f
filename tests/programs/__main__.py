"""Run each program in a fork of one process that has imported torch, and print the outcomes."""

import io
import json
import multiprocessing
import os
import runpy
import sys
import warnings
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType

import torch
import torch._dynamo  # Optimizers import it, which takes seconds.

from tests.programs import cpu_data_parallel, two_ranks

KEPT_ALIVE = []


def outcome_of(path):
    os.chdir(Path(path).parent)
    sys.path.insert(0, os.getcwd())
    if two_ranks.is_wanted(Path(path).read_text()):
        return two_ranks.outcome_of(lambda: outcome_in_one_process(path))
    return outcome_in_one_process(path)


def outcome_in_one_process(path):
    warnings.simplefilter("ignore")
    cpu_data_parallel.install()
    torch.manual_seed(0)
    try:
        with redirect_stdout(io.StringIO()) as output:
            # Freeing a wrapper right after its last collective can hang.
            KEPT_ALIVE.append(runpy.run_path(path, run_name="__main__"))
    except Exception as error:
        return f"{type(error).__name__}: {error}", output.getvalue()
    return "", output.getvalue()


if __name__ == "__main__":
    torch.set_num_threads(1)
    # torchvision's compiled operators do not load beside a CPU build of torch. The rest works.
    sys.modules["torchvision._meta_registrations"] = ModuleType("unused")
    if any("transformers" in Path(path).read_text() for path in sys.argv[1:]):
        from transformers import BertModel, CLIPVisionModel, Trainer  # noqa: F401
    if any("Accelerator" in Path(path).read_text() for path in sys.argv[1:]):
        import accelerate  # noqa: F401
    with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
        print(json.dumps(pool.map(outcome_of, sys.argv[1:], chunksize=1)))
