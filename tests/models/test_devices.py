"""What can be checked of other devices without having one."""

import pytest
import torch

from prosar_models import CoSTEncoder
from prosar_models.training import distributed
from prosar_models.training.sampling import Sampler


@pytest.mark.parametrize(("has_nccl", "expected"), [(True, "nccl"), (False, "gloo")])
def test_cuda_without_nccl_joins_processes_through_gloo(has_nccl, expected, monkeypatch):
    monkeypatch.setattr(torch.distributed, "is_nccl_available", lambda: has_nccl)
    assert distributed.backend(torch.device("cuda")) == expected


def test_convolutions_get_contiguous_weights_as_mps_needs(monkeypatch):
    layouts, convolve = [], torch.nn.functional.conv2d

    def watched(image, weight, *rest):
        layouts.append(weight.is_contiguous())
        return convolve(image, weight, *rest)

    monkeypatch.setattr(torch.nn.functional, "conv2d", watched)
    CoSTEncoder(2, width=4, features=4)(torch.ones(1, 9, 2))
    assert set(layouts) == {True}


def test_batches_are_drawn_on_the_cpu_whatever_the_device(series, model):
    """MPS draws only 32 bits. Tensors on "meta" have no values, so no lot can come from there."""
    state = model._state
    sampler = Sampler(series, state.scaling, state.record.resolved, torch.device("meta"))
    batch = sampler.draw(4, torch.Generator())
    assert (batch.shape, batch.is_meta) == ((4, 30, 2), True)
