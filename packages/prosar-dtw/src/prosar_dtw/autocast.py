"""Keeping a caller's `torch.autocast` out of computations that need full precision."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch


@contextmanager
def without_autocast() -> Iterator[None]:
    """Turn autocast off on every device, as a `with` block or as a decorator.

    Sums over time overflow in float16, and bfloat16 changes which prototype is nearest.
    """
    with ExitStack() as stack:
        for device_type in filter(torch.is_autocast_enabled, ("cpu", "cuda", "mps")):
            stack.enter_context(torch.autocast(device_type, enabled=False))
        yield
