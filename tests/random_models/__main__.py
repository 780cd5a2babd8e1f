"""Score torchlint on random models: python -m tests.random_models --seed 1 --count 1000"""

import argparse
import tempfile
from pathlib import Path

import torch

from .scoring import draw_samples, score


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.random_models", description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=400)
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="keep the models, before and after --fix"
    )
    arguments = parser.parse_args()
    if arguments.keep and any((arguments.keep / name).exists() for name in ("original", "fixed")):
        parser.error(f"{arguments.keep} already holds the models of an earlier run")
    return arguments


def main():
    arguments = parse_arguments()
    torch.set_num_threads(1)
    samples = draw_samples(arguments.seed, arguments.count)
    with tempfile.TemporaryDirectory() as temporary:
        result = score(samples, arguments.keep or Path(temporary))
    for heading, names in [
        ("missed", result.missed),
        ("false alarm", result.false_alarms),
        ("uncured", result.uncured),
        ("changed", result.changed),
    ]:
        for name in names:
            print(heading, name)
    print(f"found {result.found_rate:.1%} of {result.failing} failing models")
    print(f"reported {result.false_alarm_rate:.1%} of {result.working} working models")
    print(f"safe fixes cured {result.cured_rate:.1%} of the failing models")
    print(f"safe fixes changed the results of {len(result.changed)} models")


if __name__ == "__main__":
    main()
