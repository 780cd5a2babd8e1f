"""Show what changed in the findings on the pinned libraries since the committed results."""

import argparse
import sys
from pathlib import Path

from tools import pinned
from tools.libraries import checks

RESULTS = Path(__file__).parent / "results"


def compare(name: str, found: dict[str, str], update: bool) -> list[str]:
    """The results hold places and codes alone, since messages quote the libraries' code."""
    path = RESULTS / f"{name}.txt"
    if update:
        path.write_text("".join(f"{place}\n" for place in found))
    known = path.read_text().splitlines() if path.exists() else []
    gone = [f"- {place}" for place in known if place not in found]
    return gone + [f"+ {place} {message}" for place, message in found.items() if place not in known]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.libraries", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of: {', '.join(pinned.LIBRARIES)}")
    parser.add_argument("--update", action="store_true", help="accept the present findings")
    parser.add_argument("--fixes", action="store_true", help="also check --fix, on a copy")
    parser.add_argument("--alone", action="store_true", help="also check files one at a time")
    parser.add_argument(
        "--rewrites",
        type=int,
        metavar="N",
        help="also check harmless rewrites of N files with findings and N without",
    )
    options = parser.parse_args()
    failed = False
    for name in options.names or pinned.LIBRARIES:
        folder = pinned.folder(name)
        found = checks.findings(folder, ".")
        problems = compare(name, found, options.update)
        problems += checks.faults_of_fixing(folder) if options.fixes else []
        problems += checks.disagreements(folder, found) if options.alone else []
        if options.rewrites:
            problems += checks.effects_of_rewrites(folder, found, options.rewrites)
        print(f"{name}: {len(found)} findings, {len(problems)} differences", *problems, sep="\n")
        failed |= bool(problems)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
