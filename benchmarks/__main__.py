"""Run the suites named on the command line, or all of them, and print a Markdown table."""

import argparse
import importlib
import statistics
from collections import defaultdict

from benchmarks.harness import Row, Timing

SUITES = ("dtw", "training", "heads", "reading", "commands", "scale")


def _cells(timing: Timing | None) -> list[str]:
    if timing is None:
        return ["", ""]
    return [f"{timing.seconds:.3g}", "" if timing.peak_mb is None else f"{timing.peak_mb:.0f}"]


def _line(row: Row) -> str:
    ratio = "" if row.ratio is None else f"{row.ratio:.1f}"
    cells = [row.work, row.case, *_cells(row.ours), row.peer_name, *_cells(row.peer), ratio]
    return "| " + " | ".join([*cells, row.note]) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--quick", action="store_true", help="a few small cases of each")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no suite named {', '.join(sorted(unknown))}")

    print("| work | case | ours, s | MB | peer | peer, s | MB | ratio | note |")
    print("|---" * 9 + "|")
    ratios = defaultdict(list)
    for suite in arguments.suites or SUITES:
        for row in importlib.import_module(f"benchmarks.{suite}").run(arguments.quick):
            print(_line(row), flush=True)
            if row.ratio is not None:
                ratios[row.work].append(row.ratio)
    print()
    for work, values in ratios.items():
        mean = statistics.geometric_mean(values)
        print(f"- {work}: geometric mean {mean:.1f}x, worst {min(values):.1f}x")


if __name__ == "__main__":
    main()
