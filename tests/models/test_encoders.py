import pytest
import torch
from benchmarks.plain_encoders import PlainEncoder

from prosar_models.encoders import AutoTCLEncoder, CoSTEncoder, TS2VecEncoder

SMALL = {"width": 8, "features": 12}


def pair(ours):
    torch.manual_seed(0)
    fast = ours(3, **SMALL).double()
    torch.manual_seed(0)
    return fast, PlainEncoder(3, **SMALL, trend=ours is CoSTEncoder).double()


def inputs(time):
    return torch.randn(2, time, 3).double(), torch.tensor([time, time])


@pytest.mark.parametrize("time", [1, 8, 201, 600])
@pytest.mark.parametrize("ours", [TS2VecEncoder, CoSTEncoder])
def test_the_papers_encoders_equal_their_plain_versions(ours, time):
    fast, plain = pair(ours)
    x, lengths = inputs(time)
    expected = plain.trunk(x, lengths)
    torch.testing.assert_close(fast(x), expected)
    pooled = fast.pool(fast.trunk(x, lengths), lengths)
    torch.testing.assert_close(pooled, plain.pool(expected, lengths))


def test_autotcl_pools_costs_steps_and_masks_them_only_in_training():
    _, plain = pair(CoSTEncoder)
    torch.manual_seed(0)
    ours = AutoTCLEncoder(3, **SMALL, dropout=0).double()
    x, lengths = inputs(150)
    expected = plain.trunk(x, lengths)
    torch.testing.assert_close(ours.embed(x), expected.amax(dim=1))
    torch.testing.assert_close(ours.last_step(x, lengths), expected[:, -1])
    x.requires_grad_()
    ours.trunk(x, lengths, torch.Generator().manual_seed(0)).sum().backward()
    assert 0.4 < (x.grad == 0).all(dim=2).float().mean() < 0.6


def test_the_merged_trend_kernel_trains_like_the_eight():
    encoders = pair(CoSTEncoder)
    x, lengths = inputs(150)
    outputs = []
    for encoder in encoders:
        optimiser = torch.optim.AdamW(encoder.parameters(), lr=1e-2, eps=1e-14)
        for _ in range(3):
            optimiser.zero_grad()
            steps = encoder.read(encoder.trunk(x, lengths), torch.tensor([[0, 149], [70, 128]]))
            (steps - 1).square().sum().backward()
            optimiser.step()
        outputs.append(encoder(x))
    torch.testing.assert_close(*outputs, atol=1e-4, rtol=1e-4)
