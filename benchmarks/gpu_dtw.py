"""DTW on a CUDA device: agreement with the CPU kernels, and speed against GPU libraries.

The peers take a tensor of costs, so their times include computing it. Their answers are not
compared, because neither computes quite this distance: pysdtw's minimum is soft, and torchdtw
has its own normalisation.
"""

import importlib
from collections.abc import Callable, Iterator

import torch

import prosar_dtw
from benchmarks.harness import Row, Timing, measure

DEVICE = "cuda"
STEPS = 201
PEER_CELLS = 1 << 29  # a 2 GB tensor of costs; larger jobs are timed on that many rows
CHECKED_ROWS = 16


def _time(call: Callable[[], object]) -> Timing:
    def finished():
        answer = call()
        torch.cuda.synchronize()
        return answer

    finished()  # compiles
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    timing = measure(finished)
    peak_mb = (torch.cuda.max_memory_allocated() - before) / 2**20
    return Timing(timing.seconds, peak_mb, timing.answer)


def _torchdtw(library, x, y):
    lengths = [torch.full((len(batch),), STEPS, device=DEVICE) for batch in (x, y)]

    def call():
        costs = torch.cdist(x.flatten(0, 1), y.flatten(0, 1)).square_()
        costs = costs.view(len(x), STEPS, len(y), STEPS).transpose(1, 2).contiguous()
        return library.dtw_batch(costs, *lengths, symmetric=False)

    return call


def _pysdtw(library, x, y):
    soft_dtw = library.SoftDTW(gamma=1e-3, use_cuda=True)
    return lambda: soft_dtw(x.repeat_interleave(len(y), dim=0), y.repeat(len(x), 1, 1))


PEERS = {"torchdtw": _torchdtw, "pysdtw": _pysdtw}


def _walks(count, channels, seed):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(count, STEPS, channels, generator=generator).cumsum(dim=1).to(DEVICE)


def _all_pairs(rows, columns, channels) -> Row:
    x, y = _walks(rows, channels, 0), _walks(columns, channels, 1)
    ours = _time(lambda: prosar_dtw.pairwise_distance(x, y))
    expected = prosar_dtw.pairwise_distance(x[-CHECKED_ROWS:].cpu(), y.cpu())
    torch.testing.assert_close(ours.answer[-CHECKED_ROWS:].cpu(), expected, rtol=1e-5, atol=0)
    notes = [f"{rows * columns * STEPS**2 / ours.seconds / 1e9:.0f} G cells/s"]

    some = x[: max(1, PEER_CELLS // (columns * STEPS**2))]
    timings = {}
    for name, prepare in PEERS.items():
        try:
            timing = _time(prepare(importlib.import_module(name), some, y))
        except Exception as error:  # any way in which a peer fails is reported, not fatal
            notes.append(f"{name} did not run ({type(error).__name__})")
        else:
            timings[name] = Timing(timing.seconds * rows / len(some), timing.peak_mb)
    best = min(timings, key=lambda name: timings[name].seconds, default="")
    if best and len(some) < rows:
        notes.append(f"peer's time scaled from {len(some)} rows")
    case = f"{rows} x {columns} pairs, {STEPS} steps, {channels} ch"
    return Row("all-pairs DTW on the GPU", case, ours, timings.get(best), best, "; ".join(notes))


def _match(rows, columns, steps, band) -> Row:
    """Whole numbers make every sum exact, so paths must be the CPU's to the last tie."""
    generator = torch.Generator().manual_seed(0)
    batches = []
    for count in (rows, columns):
        batch = torch.randint(-2, 3, (count, steps, 3), generator=generator).float()
        lengths = torch.randint(steps // 2, steps + 1, (count, 1), generator=generator)
        batch[torch.arange(steps) >= lengths] = torch.nan
        batch[torch.rand(batch.shape, generator=generator) < 0.02] = torch.nan
        batches.append(batch)
    x, prototypes = (batch.to(DEVICE) for batch in batches)
    ours = _time(lambda: prosar_dtw.match(x, prototypes, band=band, check=False))
    expected = prosar_dtw.match(*batches, band=band)
    torch.testing.assert_close(vars(ours.answer), vars(expected), check_device=False)
    case = f"{rows} x {columns} pairs, up to {steps} steps, gaps, band {band}"
    return Row("match and paths on the GPU", case, ours, note="same paths as the CPU")


def run(quick: bool) -> Iterator[Row]:
    for rows, columns in [(256, 32)] if quick else [(256, 32), (1000, 1000)]:
        for channels in (1, 7):
            yield _all_pairs(rows, columns, channels)
    yield _match(256, 32, STEPS, None)
    if not quick:
        yield _match(2048, 32, 64, 5)
        yield _match(4, 3, 5000, None)
        yield _match(4, 3, 5000, 100)
