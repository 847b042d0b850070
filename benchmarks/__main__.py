"""Run the suites named on the command line, or all of them, and print a Markdown table."""

import argparse
import importlib
import statistics
from collections import defaultdict

from benchmarks.harness import HEADER

SUITES = ("dtw", "training", "heads", "reading", "commands", "growth", "scale")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--quick", action="store_true", help="a few small cases of each")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no suite named {', '.join(sorted(unknown))}")

    print(HEADER)
    ratios = defaultdict(list)
    for suite in arguments.suites or SUITES:
        for row in importlib.import_module(f"benchmarks.{suite}").run(arguments.quick):
            print(row, flush=True)
            if row.ratio is not None:
                ratios[row.work].append(row.ratio)
    print()
    for work, values in ratios.items():
        mean = statistics.geometric_mean(values)
        print(f"- {work}: geometric mean {mean:.1f}x, worst {min(values):.1f}x")


if __name__ == "__main__":
    main()
