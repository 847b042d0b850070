import math
from types import SimpleNamespace as Fields

import pytest
import torch

from prosar_models import Encoder, InstanceLoss, IntraLoss, PrototypeLoss, StepLoss
from prosar_models.losses import Anchors
from prosar_models.losses.base import value_loss
from prosar_models.training.trainer import effective_rank

TAU = 0.3


def vectors(*shape, seed=0):
    return torch.randn(*shape, 5, generator=torch.Generator().manual_seed(seed)).double()


def e(a, b):
    return math.exp(a @ b / a.norm() / b.norm() / TAU)


def mean(values):
    return sum(values) / len(values)


def test_intra_loss_is_formula_a21():
    anchors, neighbours = vectors(2, 3), vectors(2, 3, seed=1)
    far = torch.tensor([[0, 0, 1], [1, 0, 1], [0, 0, 0]]).bool().expand(2, 3, 3)
    expected = []
    for a, n, is_far in zip(anchors, neighbours, far, strict=True):
        for i in range(3):
            negatives = sum(e(a[i], n[j]) for j in range(3) if is_far[i, j])
            expected.append(-math.log(e(a[i], n[i]) / (e(a[i], n[i]) + negatives)))
    batch = Fields(steps=(anchors, neighbours), anchors=Fields(far=far))
    assert IntraLoss(temperature=TAU)(batch) == pytest.approx(mean(expected))


def test_instance_loss_is_formula_a22():
    z, cluster = vectors(8), [0, 0, 1, 2, 0, 1, 1, 2]
    expected = []
    for i in range(8):
        positives = {(i + 4) % 8} | {j for j in range(8) if j != i and cluster[j] == cluster[i]}
        negatives = set(range(8)) - positives - {i}
        near, far = (sum(e(z[i], z[j]) for j in group) for group in (positives, negatives))
        expected.append(-math.log(near / (near + far)))
    batch = Fields(z=z, cluster=torch.tensor(cluster))
    assert InstanceLoss(temperature=TAU)(batch) == pytest.approx(mean(expected))


def test_prototype_loss_is_formula_a22():
    z, bank, cluster = vectors(4), vectors(3, seed=1), [2, 0, 0, 1]
    expected = [
        -math.log(e(z[i], bank[c]) / sum(e(z[i], p) for p in bank)) for i, c in enumerate(cluster)
    ]
    batch = Fields(z=z, prototypes=bank, cluster=torch.tensor(cluster))
    assert PrototypeLoss(temperature=TAU)(batch) == pytest.approx(mean(expected))


def test_step_loss_contrasts_each_step_with_all_steps_of_the_views():
    x, view = vectors(4), vectors(4, seed=1)
    expected = [-math.log(e(x[i], view[i]) / sum(e(x[i], v) for v in view)) for i in range(4)]
    batch = Fields(
        encoder=Encoder(5),
        series_tokens=x.flip(0).view(1, 4, 5),
        anchors=Fields(partner=torch.tensor([[3, 2, 1, 0]])),
        project_step=torch.nn.Identity(),
        steps=[view[None]],
    )
    assert StepLoss(temperature=TAU)(batch) == pytest.approx(mean(expected))


def test_value_loss_is_huber_over_known_values():
    loss = value_loss(torch.tensor([0.5, 3, 9]), torch.tensor([0, 0, torch.nan]))
    assert loss == pytest.approx((0.5 * 0.5**2 + 2.5) / 2)


def test_effective_rank_counts_directions():
    spread = torch.cat([torch.eye(5)[:3], -torch.eye(5)[:3]])
    assert effective_rank(spread + 7) == pytest.approx(3, abs=1e-3)
    assert effective_rank(torch.ones(6, 5)) == 1


def test_an_anchors_partner_in_a_second_view_shows_the_same_step():
    encoder, lengths = Encoder(1), torch.tensor([100])
    first, second = torch.full((1, 100), 3.0), torch.full((1, 100), -2.0)
    drawn = Anchors.draw(encoder, lengths, first, 10, torch.Generator().manual_seed(0))
    partner = drawn.paired_with(second, encoder, lengths).partner
    assert torch.equal(partner[:, :9] - 2, drawn.with_neighbours[:, :9] + 3)
