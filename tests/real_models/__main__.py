"""Score torchlint on edits to real models: python -m tests.real_models --seed 1 --count 100"""

import argparse
import tempfile
from pathlib import Path

import torch

from .catalogue import MODELS
from .edits import KINDS
from .scoring import LIBRARIES, draw_samples, reported


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.real_models", description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=100, help="how many edits; half of them fail")
    parser.add_argument(
        "--models", nargs="+", choices=MODELS, default=list(MODELS), metavar="NAME",
        help=f"of {', '.join(MODELS)}",
    )  # fmt: skip
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the edited files")
    arguments = parser.parse_args()
    if arguments.keep and any((arguments.keep / name).exists() for name in LIBRARIES):
        parser.error(f"{arguments.keep} already holds a copy of the libraries")
    return arguments


def summary(samples, hits):
    failing = [sample in hits for sample in samples if sample.fails]
    working = [sample in hits for sample in samples if not sample.fails]
    return f"found {sum(failing)} of {len(failing)}, false alarms {sum(working)} of {len(working)}"


def main():
    arguments = parse_arguments()
    torch.set_num_threads(1)
    samples = draw_samples(arguments.seed, arguments.count, arguments.models)
    with tempfile.TemporaryDirectory() as temporary:
        hits = reported(samples, arguments.keep or Path(temporary))
    for sample in sorted(samples, key=lambda each: (not each.fails, each.file, each.edit.line)):
        if sample.fails != (sample in hits):
            print("missed" if sample.fails else "false alarm", sample)
    for group in (*KINDS, *LIBRARIES):
        if members := [each for each in samples if group in (each.edit.kind, each.library.name)]:
            print(f"{group}: {summary(members, hits)}")
    print(f"all: {summary(samples, hits)}")


if __name__ == "__main__":
    main()
