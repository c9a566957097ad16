"""Cross-entropy, Dice and the boundary term, over the organs that a slice has."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from bapmos.organs import Organ
from bapmos.training.examples import Example

_EPSILON = 1e-7


def region_weight(epoch: int, epochs: int, boundary: float) -> float:
    """The share of the loss that is not the boundary term, which grows from 0 to `boundary`."""
    return 1 - boundary * epoch / (epochs - 1) if epochs > 1 else 1.0


def competing(organs: Sequence[Organ]) -> set[int]:
    """The organs that can share a softmax: all but those that lie inside another."""
    return {n for n, organ in enumerate(organs) if organ.inside is None}


def example_loss(logits: Tensor, example: Example, rivals: set[int], weight: float) -> Tensor:
    """The loss of `logits` [organs present, side, side] on the loss's grid, padding left out."""
    rows, columns = (
        max(1, round(n * example.loss_side / example.frame.input_size))
        for n in example.frame.content
    )
    coverage, distance = (
        torch.tensor(np.stack(maps)[:, :rows, :columns], device=logits.device).float()
        for maps in zip(*example.targets.values(), strict=True)
    )
    shared = [organ in rivals for organ in example.targets]
    return slice_loss(logits[:, :rows, :columns], coverage / 255, distance, shared, weight)


def slice_loss(
    logits: Tensor, targets: Tensor, distance: Tensor, shared: Sequence[bool], weight: float
) -> Tensor:
    """Arrays are [organs, rows, columns]. The `shared` organs compete; the rest stand alone."""
    rivals = [n for n, competes in enumerate(shared) if competes]
    others = [n for n, competes in enumerate(shared) if not competes]
    entropy, parts = logits.new_zeros(()), []
    if rivals:
        background = -logits[rivals].amax(0, keepdim=True)
        log_shares = torch.cat([background, logits[rivals]]).log_softmax(0)
        covered = targets[rivals] / targets[rivals].sum(0).clamp_min(1)
        truth = torch.cat([1 - covered.sum(0, keepdim=True), covered])
        entropy = entropy - (truth * log_shares).sum(0).mean()
        parts.append(log_shares[1:].exp())
    if others:
        entropy = entropy + F.binary_cross_entropy_with_logits(logits[others], targets[others])
        parts.append(logits[others].sigmoid())
    shares, targets, distance = (
        torch.cat(parts),
        targets[rivals + others],
        distance[rivals + others],
    )
    overlap = 2 * (shares * targets).sum((1, 2)) + _EPSILON
    dice = overlap / (shares.sum((1, 2)) + targets.sum((1, 2)) + _EPSILON)
    return weight * (entropy + (1 - dice).mean()) + (1 - weight) * (shares * distance).mean()
