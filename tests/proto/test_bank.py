import pytest
import torch
from torch.nn import functional as F

from prosar_proto import BankConfig, PrototypeBank

SHAPE = torch.sin(torch.linspace(0, 6, 10))[None, :, None]


def refine_time(bank, warped, prototype, z=None):
    z = torch.eye(4)[[0] * len(warped)] if z is None else z
    mask, distance = torch.ones(warped.shape[:2]), torch.arange(float(len(warped)))
    bank.refine_time(z, warped, mask, torch.tensor(prototype), distance)


def test_a_centroid_moves_only_its_nearest_latent_prototype():
    bank = PrototypeBank(torch.eye(4)[:3], SHAPE, config=BankConfig(latent_momentum=0.75))
    z = torch.tensor([[0.8, 0, 0, 0.6]]).repeat(4, 1)
    bank.refine_latent(z, z)
    moved = F.normalize(0.75 * torch.eye(4)[0] + 0.25 * z[0], dim=0)
    torch.testing.assert_close(bank.latent, torch.stack([moved, *torch.eye(4)[1:3]]))


def test_balancing_spreads_a_batch_that_all_leans_one_way():
    z = torch.tensor([[1, 0.1], [1, 0.2], [1, 0.7], [1, 0.8]])
    nearest = PrototypeBank(torch.eye(2), SHAPE, config=BankConfig(balance_rounds=0))
    assert nearest.assign(z).tolist() == [0, 0, 0, 0]
    assert PrototypeBank(torch.eye(2), SHAPE).assign(z).tolist() == [0, 0, 1, 1]


def test_a_time_prototype_settles_on_the_mean_of_its_members_despite_gaps():
    bank = PrototypeBank(torch.eye(4), torch.zeros(1, 10, 1), config=BankConfig(time_momentum=0.5))
    members = torch.cat([SHAPE + 1, SHAPE - 1, SHAPE * torch.nan])
    for _ in range(15):
        refine_time(bank, members, [0, 0, 0])
    torch.testing.assert_close(bank.time, SHAPE, atol=1e-4, rtol=0)


def test_the_decoder_joins_the_fusion_only_once_it_is_good():
    torch.manual_seed(0)
    bank = PrototypeBank(torch.eye(4), SHAPE, config=BankConfig(time_momentum=0))
    z = torch.eye(4)[[2]].requires_grad_()
    refine_time(bank, SHAPE, [0], z)
    torch.testing.assert_close(bank.time, SHAPE)

    optimiser = torch.optim.Adam(bank.decoder.parameters(), lr=1e-3)
    for _ in range(200):
        optimiser.zero_grad()
        bank.decoder.loss(z, SHAPE + 0.1).backward()
        optimiser.step()
    assert z.grad is None
    refine_time(bank, SHAPE, [0], z)
    # Paired with latent prototype 2 by their shared member; fusion weight 0.5, times the trust.
    assert (bank.time - SHAPE).mean() == pytest.approx(0.045, abs=0.005)


def test_dead_prototypes_are_reseeded_but_not_counted_as_in_use():
    bank = PrototypeBank(torch.eye(4)[:2], torch.cat([SHAPE, SHAPE + 100]))
    z = torch.tensor([[1.0, 0, 0, 0]] * 7 + [[0.6, 0, 0, 0.8]])
    warped = torch.cat([SHAPE] * 7 + [-SHAPE])
    for _ in range(5):
        bank.refine_latent(z, z)
        refine_time(bank, warped, [0] * 8)
    torch.testing.assert_close(bank.latent[1], z[-1])
    torch.testing.assert_close(bank.time[1:], -SHAPE)
    assert bank.time_usage.in_use() == bank.latent_usage.in_use() == 1
