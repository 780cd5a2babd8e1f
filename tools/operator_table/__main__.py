"""Rewrite operators.tsv from the behaviour of the installed torch."""

import argparse
import logging
from pathlib import Path

from tools.operator_table.table import probe_all, render
from torchlint.knowledge.operators import TABLE_PATH


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.operator_table", description=__doc__)
    parser.add_argument("--verbose", action="store_true", help="list the samples torch rejects")
    if parser.parse_args().verbose:
        logging.basicConfig(level=logging.INFO, format="%(message)s")
    table = probe_all()
    Path(TABLE_PATH).write_text(render(table), encoding="utf-8", newline="\n")
    print(f"Wrote {len(table)} entries to {TABLE_PATH}")


if __name__ == "__main__":
    main()
