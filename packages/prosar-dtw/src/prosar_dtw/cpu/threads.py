"""Spread a kernel over as many threads as torch uses."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import torch

# Work is counted in cells x (channels + 2), of which a core does some 4e10 a second.
_WORK_PER_THREAD = 2e7  # below this, waking a thread costs about what it saves
_WORK_PER_CHUNK = 4e9  # keeps Ctrl-C responsive
_CHUNKS_PER_THREAD = 4  # evens out unequal lengths and busy cores


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.process_cpu_count(), thread_name_prefix="prosar-dtw")


if hasattr(os, "register_at_fork"):  # a forked child inherits the pool without its threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


def spread(kernel: Callable[..., object], count: int, work: float, *arguments: Any) -> None:
    """Call `kernel(start, stop, *arguments)` on chunks that together cover `range(count)`."""
    if work < 2 * _WORK_PER_THREAD:
        kernel(0, count, *arguments)
        return
    threads = min(torch.get_num_threads(), int(work / _WORK_PER_THREAD), count)
    chunks = min(count, max(threads * _CHUNKS_PER_THREAD, int(work / _WORK_PER_CHUNK)))
    pending = iter(range(chunks))

    def drain() -> None:
        for chunk in pending:
            kernel(count * chunk // chunks, count * (chunk + 1) // chunks, *arguments)

    others = [_pool().submit(drain) for _ in range(threads - 1)]
    try:
        drain()
    finally:
        list(pending)  # after an interrupt, leave the others nothing to start
        for other in others:
            if not other.cancel():
                other.result()
