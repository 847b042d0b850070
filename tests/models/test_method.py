"""One step of the paper preset, against Algorithm 1 written out by hand."""

import copy
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from prosar_augment import compensate_phase
from prosar_dtw import segment
from prosar_models import ProSAR
from prosar_models.losses import Anchors
from prosar_proto import finch

SERIES, TIME, RATE, TAU = 12, 48, 0.1, 0.1
SMALL = {
    "encoder.width": 4,
    "encoder.features": 6,
    "prototypes.latent": 4,
    "prototypes.time": 3,
    "loss.anchors": 5,
    "view.amplitude_noise": 0,  # so that the segments of a view can be predicted
}


def bumps():
    rng, t = np.random.default_rng(0), np.arange(TIME)
    centre, sign = rng.uniform(14, 34, (SERIES, 1)), np.resize([1, -1], (SERIES, 1))
    x = sign * np.exp(-((t - centre) ** 2) / 20) + rng.normal(0, 0.03, (SERIES, TIME))
    return ((x - x.mean()) / x.std())[..., None].astype(np.float32)


@pytest.fixture(scope="module")
def step():
    """The method before and after a step, and the random numbers that the step drew."""
    model = ProSAR(0, device="cpu", preset="paper", settings=SMALL).fit(bumps())
    before = model._runner.model.method.train().requires_grad_()
    after, x, seen = copy.deepcopy(before), torch.from_numpy(bumps()), {}
    generator = torch.Generator().manual_seed(0)

    def keep(module, arguments, stages):
        seen.update(view=stages.view, state=generator.get_state())

    after.view.register_forward_hook(keep)
    outcome = after.step(x, torch.optim.SGD(after.parameters(), lr=RATE), generator)
    found = segment(x, before.bank.time, steps=TIME)
    generator.set_state(seen["state"])
    anchors = Anchors.draw(before.encoder, found.lengths, found.shift, 5, generator)
    tokens = before.encoder.trunk(torch.cat([x, seen["view"]]), found.lengths.repeat(2), generator)
    pooled = tokens.amax(dim=1)
    z = (pooled - pooled.mean(dim=0)) / (pooled.var(dim=0, correction=0) + 1e-5).sqrt()
    return SimpleNamespace(**locals(), view=seen["view"])


def e(a, b):
    return (F.cosine_similarity(a, b, dim=-1) / TAU).exp()


def losses_by_hand(step):
    z, bank, intra, instance, prototype = step.z, step.before.bank, [], [], []
    for tokens, picks in zip(step.tokens[SERIES:], step.anchors.with_neighbours, strict=True):
        at, near = picks.chunk(2)
        for anchor, neighbour in zip(at, near, strict=True):
            assert 0 < abs(anchor - neighbour) <= TIME // 20
            positive = e(tokens[anchor], tokens[neighbour])
            negatives = e(tokens[anchor], tokens[near[(near - anchor).abs() > TIME // 20]]).sum()
            intra.append(-(positive / (positive + negatives)).log())
    cluster = bank.assign(z)
    for i in range(2 * SERIES):
        others = [j for j in range(2 * SERIES) if j != i]
        alike = [j for j in others if cluster[j] == cluster[i] or abs(i - j) == SERIES]
        instance.append(-(e(z[i], z[alike]).sum() / e(z[i], z[others]).sum()).log())
        prototype.append(-(e(z[i], bank.latent[cluster[i]]) / e(z[i], bank.latent).sum()).log())
    terms = {"intra": intra, "instance": instance, "prototype": prototype}
    return {name: torch.stack(values).mean() for name, values in terms.items()}


def test_lines_7_to_12_retime_the_segments_and_corrupt_the_rest(step):
    mask, limit = step.found.mask, 0.05 * TIME
    retimed = compensate_phase(step.x, step.found.shift.clamp(-limit, limit))
    assert 0.2 < mask.float().mean() < 0.8
    torch.testing.assert_close(step.view[mask], retimed[mask], atol=1e-5, rtol=0)
    assert (retimed - step.x)[mask].abs().mean() > 0.1
    level = step.x.mean(dim=1, keepdim=True)
    blank = ((step.view - level).abs() < 1e-5)[~mask]
    assert 0.15 < blank.float().mean() < 0.45
    noise = ((step.view - step.x) / step.x.std(dim=1, keepdim=True))[~mask][~blank]
    assert noise.std() == pytest.approx(0.1, rel=0.2)


def test_lines_14_to_18_descend_the_sum_of_the_three_losses(step):
    terms = losses_by_hand(step)
    for name, term in terms.items():
        torch.testing.assert_close(step.outcome.terms[name], term, atol=1e-3, rtol=1e-3)
    old, new = (list(method.encoder.parameters()) for method in (step.before, step.after))
    gradient = torch.cat([g.flatten() for g in torch.autograd.grad(sum(terms.values()), old)])
    moved = torch.cat([(a - b).flatten() for a, b in zip(old, new, strict=True)])
    assert (moved / RATE - gradient).norm() < 1e-2 * gradient.norm()


def test_lines_20_to_22_move_the_latent_prototypes_towards_finchs_centroids(step):
    latent, unit = step.before.bank.latent, F.normalize(step.z.detach(), dim=1)
    pairs = unit[:SERIES] + unit[SERIES:]
    cluster, pulls = finch(pairs)[:, 0], torch.zeros_like(latent)
    for name in cluster.unique():
        centroid = F.normalize(pairs[cluster == name].mean(dim=0), dim=0)
        pulls[(latent @ centroid).argmax()] += centroid
    expected = F.normalize(0.99 * latent + 0.01 * F.normalize(pulls, dim=1), dim=1)
    torch.testing.assert_close(step.after.bank.latent, expected, atol=2e-5, rtol=0)
    assert (expected - latent).abs().max() > 1e-3


def test_lines_23_to_26_move_the_time_prototypes_towards_their_raw_segments(step):
    """A new decoder has no weight in the fusion; the bank's own tests give it some."""
    found, expected = step.found, step.before.bank.time.clone()
    for number in found.prototype.unique():
        members = found.prototype == number
        weight = found.warped_mask[members, :, None] + 0.3
        mass = weight.sum(dim=0)
        centroid = (weight * found.warped[members]).sum(dim=0) / mass
        expected[number] += (1 - 0.97**mass) * (centroid - expected[number])
    torch.testing.assert_close(step.after.bank.time, expected, atol=1e-5, rtol=0)
    assert (expected - step.before.bank.time).abs().max() > 1e-3


@pytest.mark.parametrize(("preset", "spread"), [("default", 0), ("paper", 1)])
def test_the_paper_preset_shifts_the_covariates_of_a_view(preset, spread):
    shifts = []

    def watch(batch):
        shifts.append((batch.view - batch.x)[..., 1:])
        return batch.z.square().mean()

    settings = {"encoder.width": 4, "encoder.features": 8}
    model = ProSAR(1, device="cpu", preset=preset, settings=settings, covariates=9, losses=[watch])
    model.fit(bumps().repeat(10, axis=2))
    assert shifts[0].std(dim=1).max() < 1e-5
    assert shifts[0].std().item() == pytest.approx(spread, rel=0.2)


@pytest.mark.parametrize("name", ["inter", "steps", "restore", "predict"])
def test_each_weight_of_the_default_preset_changes_what_is_learned(name, stream):
    small = {"encoder.width": 4, "data.window": 40, "train.batch_size": 8}
    full, without = (
        ProSAR(3, device="cpu", settings=small | extra).fit(stream)
        for extra in ({}, {f"loss.{name}": 0})
    )
    assert not np.allclose(full.transform(stream), without.transform(stream), atol=1e-6)
    terms = dict(full.history_[-1].losses)
    weights = {"instance": 0.5, "prototype": 0.5, "restore": 10, "predict": 10}
    total = terms.pop("total")
    assert weights.keys() <= terms.keys()
    assert total == pytest.approx(sum(weights.get(k, 1) * v for k, v in terms.items()), rel=1e-4)
