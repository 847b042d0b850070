"""Training over several processes, as started by torchrun."""

import atexit
import os
from typing import Any

import torch
from torch import Tensor
from torch import distributed as dist


def is_main_process() -> bool:
    """Whether this process reports and writes: the only one, or rank 0 under torchrun."""
    return dist.get_rank() == 0 if _joined() else os.environ.get("RANK", "0") == "0"


def _joined() -> bool:
    return dist.is_available() and dist.is_initialized()


def backend(device: torch.device) -> str:
    """Name the library that joins processes on `device`. Windows has CUDA without NCCL."""
    return "nccl" if device.type == "cuda" and dist.is_nccl_available() else "gloo"


def join(device: torch.device) -> tuple[int, int]:
    """Join torchrun's other processes, if there are any. Return this rank and their number."""
    if not _joined():
        if int(os.environ.get("WORLD_SIZE", "1")) == 1:
            return 0, 1
        if device.type == "cuda":
            torch.cuda.set_device(device)
        dist.init_process_group(backend(device))
        atexit.register(dist.destroy_process_group)
    return dist.get_rank(), dist.get_world_size()


def from_main[Value](value: Value) -> Value:
    """Return rank 0's `value` on every rank."""
    if not _joined():
        return value
    box = [value]
    dist.broadcast_object_list(box)
    return box[0]


def average(gradients: list[Tensor]) -> None:
    """Replace each of `gradients` by its mean over the ranks."""
    total = torch.cat([gradient.flatten() for gradient in gradients])
    dist.all_reduce(total)
    parts = (total / dist.get_world_size()).split([gradient.numel() for gradient in gradients])
    for gradient, part in zip(gradients, parts, strict=True):
        gradient.copy_(part.view(gradient.shape))


def gather(part: Tensor) -> Tensor:
    """Join every rank's `part` along the first axis, keeping the gradient of this rank's."""
    whole: Tensor = _Gather.apply(part) if _joined() else part
    return whole


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, part: Tensor) -> Tensor:
        parts = [part.new_empty(part.shape) for _ in range(dist.get_world_size())]
        dist.all_gather(parts, part.contiguous())
        return torch.cat(parts)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        # All ranks compute the same loss. Their gradients must add up, but they are averaged.
        ranks = dist.get_world_size()
        return gradients[0].chunk(ranks)[dist.get_rank()] * ranks
