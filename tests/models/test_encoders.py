import pytest
import torch
from benchmarks.plain_encoders import PlainEncoder

from prosar_models.encoders import CoSTEncoder, TS2VecEncoder

SMALL = {"width": 8, "features": 12}


def pair(ours):
    torch.manual_seed(0)
    fast = ours(3, **SMALL).double()
    torch.manual_seed(0)
    return fast, PlainEncoder(3, **SMALL, trend=ours is CoSTEncoder).double()


def inputs(time):
    return torch.randn(2, time, 3).double(), torch.tensor([time, time])


@pytest.mark.parametrize("time", [1, 8, 201])
@pytest.mark.parametrize("ours", [TS2VecEncoder, CoSTEncoder])
def test_the_papers_encoders_equal_their_plain_versions(ours, time):
    fast, plain = pair(ours)
    x, lengths = inputs(time)
    expected = plain.trunk(x, lengths)
    torch.testing.assert_close(fast(x), expected)
    pooled = fast.pool(fast.trunk(x, lengths), lengths)
    torch.testing.assert_close(pooled, plain.pool(expected, lengths))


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
