"""Rewrite operators.tsv from the behaviour of the installed torch."""

import argparse
import logging
import sys
from pathlib import Path

from tools.operator_table.table import disagreements, probe_all, render
from torchlint.knowledge.operators import TABLE_PATH


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.operator_table", description=__doc__)
    parser.add_argument("--check", action="store_true", help="only list the entries that differ")
    parser.add_argument("--verbose", action="store_true", help="list the samples torch rejects")
    parser.add_argument("--only", default="", metavar="REGEX", help="probe only these names again")
    options = parser.parse_args()
    if options.verbose:
        logging.basicConfig(level=logging.INFO, format="%(message)s")
    table = probe_all(options.only)
    if options.check:
        names = disagreements(table)
        for name in names:
            print(f"{name} differs from what torch does")
        return 1 if names else 0
    Path(TABLE_PATH).write_text(render(table), encoding="utf-8", newline="\n")
    print(f"Wrote {len(table)} entries to {TABLE_PATH}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
