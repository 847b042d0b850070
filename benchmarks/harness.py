"""Timing and memory measurement shared by every suite."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HEADER = "| work | case | ours, s | MB | peer | peer, s | MB | ratio | note |\n" + "|---" * 9 + "|"


@dataclass(frozen=True)
class Timing:
    """The best time of some calls, their peak memory above the start, and their answer."""

    seconds: float
    peak_mb: float | None = None
    answer: Any = None


@dataclass(frozen=True)
class Row:
    """One line of the report. Rows of the same `work` share a geometric mean."""

    work: str
    case: str
    ours: Timing
    peer: Timing | None = None
    peer_name: str = ""
    note: str = ""

    @property
    def ratio(self) -> float | None:
        return None if self.peer is None else self.peer.seconds / self.ours.seconds

    def __str__(self) -> str:
        ratio = "" if self.ratio is None else f"{self.ratio:.1f}"
        cells = [self.work, self.case, *_cells(self.ours), self.peer_name, *_cells(self.peer)]
        return "| " + " | ".join([*cells, ratio, self.note]) + " |"


def _cells(timing: Timing | None) -> list[str]:
    if timing is None:
        return ["", ""]
    return [f"{timing.seconds:.3g}", "" if timing.peak_mb is None else f"{timing.peak_mb:.0f}"]


def _memory_mb(field: str) -> float:
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(call: Callable[[], Any], *, budget: float = 0.3) -> Timing:
    """Repeat `call` for `budget` seconds, at least once. Warm up compiled code beforehand."""
    resident = None
    with suppress(OSError):  # only Linux can reset the peak
        Path("/proc/self/clear_refs").write_text("5")
        resident = _memory_mb("VmRSS")
    best, deadline = float("inf"), time.perf_counter() + budget
    while True:
        start = time.perf_counter()
        answer = call()
        end = time.perf_counter()
        best = min(best, end - start)
        if end >= deadline:
            break
    return Timing(best, None if resident is None else _memory_mb("VmHWM") - resident, answer)
