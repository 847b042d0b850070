"""Choosing a device and a precision, and explaining when its memory runs out."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch


def resolve_device(name: str | torch.device = "auto") -> torch.device:
    """Return the device that `name` means here; "auto" prefers CUDA, then MPS, then the CPU."""
    usable = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if name == "auto":
        name = next(kind for kind in usable if usable[kind])
    kind, colon, number = str(name).partition(":")
    if kind not in usable or (colon and not number.isdecimal()):
        raise ValueError(f"unknown device {name!r}: choose auto, cpu, cuda, cuda:N or mps")
    if not usable[kind]:
        raise ValueError(
            f"device {kind} was asked for, but torch {torch.__version__} finds no "
            f"{kind.upper()} device here: choose cpu or auto"
        )
    if kind != "cuda":
        return torch.device(kind)
    index = int(number or os.environ.get("LOCAL_RANK", "0"))
    if index >= torch.cuda.device_count():
        raise ValueError(
            f"there is no cuda:{index}: this machine has {torch.cuda.device_count()} GPUs"
        )
    return torch.device(kind, index)


def uses_bfloat16(precision: str, device: torch.device) -> bool:
    """Whether to train the encoder in bfloat16: by default only on a GPU that has it natively."""
    if precision == "auto":
        return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return precision == "bfloat16"


@contextmanager
def explained_memory_errors() -> Iterator[None]:
    """Replace torch's out-of-memory errors with one line that says what to lower."""
    try:
        yield
    except RuntimeError as error:
        text = str(error)  # only CUDA's allocator has an exception class of its own
        if "out of memory" not in text and "can't allocate memory" not in text:
            raise
        raise MemoryError(
            "the device ran out of memory: lower the setting train.batch_size or data.window"
        ) from error
