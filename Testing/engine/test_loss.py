"""The loss, the objective and the presets, against their formulas."""

import numpy as np
import pytest
import torch

from bapmos.errors import BapmosError
from bapmos.geometry.grid import Grid
from bapmos.model.frame import Frame
from bapmos.training.examples import Example, pack
from bapmos.training.loss import example_loss, region_weight, slice_loss
from bapmos.training.settings import preset
from bapmos.training.validation import fold_mean


def test_the_loss_is_the_published_formula():
    rng = np.random.default_rng(0)
    z, phi, labels = (
        rng.normal(0, 2, (2, 6, 7)),
        rng.normal(0, 9, (2, 6, 7)),
        rng.integers(0, 3, (6, 7)),
    )
    none = 1 - (1 / (1 + np.exp(-z))).max(0)
    p = np.exp(np.concatenate([np.log(none / (1 - none))[None], z]))
    p /= p.sum(0)
    g = np.stack([labels == 1, labels == 2]).astype(float)
    entropy = -np.log(np.take_along_axis(p, labels[None], 0)).mean()
    dice = 2 * (p[1:] * g).sum((1, 2)) / (p[1:].sum((1, 2)) + g.sum((1, 2)))
    expected = 0.7 * (entropy + (1 - dice).mean()) + 0.3 * (p[1:] * phi).mean()
    loss = slice_loss(*map(torch.tensor, (z, g, phi)), [True, True], 0.7)
    assert loss.item() == pytest.approx(expected)


def test_a_nested_organ_does_not_compete_with_its_parent():
    targets = torch.zeros(2, 8, 8)
    targets[0, 1:7, 1:7] = targets[1, 3:5, 3:5] = 1
    perfect, flat = 40 * targets - 20, torch.zeros_like(targets)
    assert slice_loss(perfect, targets, flat, [True, False], 1.0) < 1e-4
    assert slice_loss(perfect, targets, flat, [True, True], 1.0) > 0.1


@pytest.fixture
def example():
    mask = np.zeros((128, 256), bool)
    mask[20:61, 100:141] = True
    frame = Frame.of(Grid((256, 128, 1)), 1024)
    return Example(0, 0, frame, np.zeros(0), "", pack({0: mask}), (True,), (1, 1))


def test_the_distance_map_is_signed_and_in_pixels_of_the_256_grid(example):
    _, phi = example.targets[0]
    assert phi[40, [90, 99, 100, 120]].tolist() == [10, 1, 0, -20]


def test_padding_is_left_out_of_the_loss(example):
    logits = torch.zeros(1, 256, 256, requires_grad=True)
    example_loss(logits, example, {0}, 0.5).backward()
    assert logits.grad[0, :128].all()
    assert not logits.grad[0, 128:].any()


def test_the_boundary_term_grows_to_half():
    assert [region_weight(epoch, 5, 0.5) for epoch in (0, 2, 4)] == [1, 0.75, 0.5]
    assert region_weight(0, 1, 0.5) == region_weight(4, 5, 0) == 1


def test_the_objective_weighs_folds_equally():
    assert fold_mean([3.0, 5.0]) == 4
    assert fold_mean([1.0] * 5 + [7.0]) in (pytest.approx(1.6), pytest.approx(2.2))


def test_the_paper_preset_is_the_published_winner():
    paper = preset("paper")
    bandit = paper.bandit_for(1000)
    assert (bandit.tau, bandit.window, bandit.block_steps, bandit.warmup_blocks) == (26, 50, 70, 30)
    assert (paper.ring.alpha, paper.ring.min_radius, paper.input_size) == (0.108, 10, 1024)
    assert (paper.epochs, paper.patience, paper.learning_rate) == (300, 40, 1e-4)


@pytest.mark.parametrize("steps", [12, 40, 143, 600, 20_000])
def test_default_warm_up_ends_in_the_first_quarter_and_windows_turn_over(steps):
    assert preset(bandit={"block_steps": 20}).bandit_for(600).warmup_blocks == 6
    bandit = preset().bandit_for(steps)
    blocks = steps // bandit.block_steps
    assert bandit.warmup_blocks <= blocks / 4
    assert bandit.window < blocks / 3


@pytest.mark.parametrize(
    "change",
    [
        {"epochs": 0},
        {"input_size": 200},
        {"policy": "ucb2"},
        {"seed": -1},
        {"patience": -1},
        {"ring": {"alpha": np.nan}},
        {"bandit": {"block_steps": 0}},
    ],
)
def test_a_bad_setting_is_refused(change):
    with pytest.raises(BapmosError, match="Use"):
        preset(**change)
