"""Random numbers that follow from a seed alone, on any device."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

CPU = torch.device("cpu")


def seeded_generator(device: torch.device, *keys: int) -> torch.Generator:
    """Make a generator from `keys` alone, so that resuming needs no stored random state."""
    seed = int(np.random.SeedSequence(keys).generate_state(1, np.uint64)[0])
    return torch.Generator(device).manual_seed(seed)


@contextmanager
def seeded_globally(device: torch.device, seed: int) -> Iterator[None]:
    """Seed torch's default generators on the CPU and on `device`, and restore them afterwards.

    Layers draw from these when they initialise weights, and in dropout.
    """
    accelerators = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(accelerators, device_type=device.type):
        torch.default_generator.manual_seed(seed)
        for accelerator in accelerators:
            state = torch.Generator(accelerator).manual_seed(seed).get_state()
            torch.get_device_module(accelerator).set_rng_state(state, accelerator)
        yield
