"""Trains one of the locator's networks."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from bapmos.model.card import LocatorSpec
from bapmos.model.locator import standardized
from bapmos.model.unet import UNet
from bapmos.training.locator_views import Thumbnail, Views, draw_views
from bapmos.training.loop import set_rate, step_rng
from bapmos.training.muon import Muon

_BATCH_VOLUMES, _BATCH_SLICES = 2, 8
_RATE, _DECAY = 0.02, 0.05


class LocatorTrainer:
    """Takes `steps` steps. `embed` gives a 2D locator the embeddings of the numbered thumbnails."""

    def __init__(
        self,
        spec: LocatorSpec,
        thumbnails: Sequence[Thumbnail],
        embed: Callable[[Sequence[int]], Tensor],
        steps: int,
        seed: int,
        device: torch.device,
    ) -> None:
        self.spec, self._thumbnails, self._embed = spec, thumbnails, embed
        self._seed, self._device = seed, device
        self.step, self.steps = 0, steps
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            self.network = UNet(thumbnails[0].labelled.shape[1], spec.widths, spec.volumetric)
        self.network.to(device, memory_format=self.network.layout)  # type: ignore[call-overload]
        kernels, others = [], []
        for name, weight in self.network.named_parameters():
            (kernels if weight.ndim > 1 and "head" not in name else others).append(weight)
        self._optimizers = [
            Muon(kernels, _RATE, _DECAY),
            torch.optim.Adam(others, _RATE / 2, fused=True),
        ]

    @property
    def finished(self) -> bool:
        """Whether every step has been taken."""
        return self.step >= self.steps

    def advance(self) -> dict[str, Any]:
        """Take one step, and return what there is to report of it."""
        rng = step_rng(self._seed, self.step)
        count, volumetric = len(self._thumbnails), self.spec.volumetric
        size = _BATCH_VOLUMES if volumetric else _BATCH_SLICES
        chosen = rng.choice(count, size, replace=count < size).tolist()
        embeddings = None if volumetric else self._embed(chosen)
        thumbnails = [self._thumbnails[n] for n in chosen]
        views = draw_views(thumbnails, embeddings, self.spec, rng, self._device)
        loss = _loss(self.network(standardized(views.slices), views.embeddings), views)
        loss.backward()
        for optimizer in self._optimizers:
            set_rate(optimizer, self.step, self.steps)
            optimizer.step()
            optimizer.zero_grad()
        self.step += 1
        return {"loss": loss.item()}

    def state(self) -> dict[str, Any]:
        """All that is needed to go on from here."""
        optimizers = [optimizer.state_dict() for optimizer in self._optimizers]
        return {"step": self.step, "network": self.network.state_dict(), "optimizers": optimizers}

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from `state`."""
        self.step = state["step"]
        self.network.load_state_dict(state["network"])
        for optimizer, stored in zip(self._optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(stored)


def _loss(logits: Tensor, views: Views) -> Tensor:
    """Cross-entropy plus Dice, over the layers that were contoured."""
    logits, targets = logits.contiguous(), views.targets.contiguous()
    weights = views.weights[..., 0, 0]

    def total(values: Tensor) -> Tensor:
        return (values.sum((3, 4)) * weights).sum(2)

    entropy = total(F.binary_cross_entropy_with_logits(logits, targets, reduction="none")).sum()
    entropy = entropy / (weights.sum() * np.prod(logits.shape[3:])).clamp_min(1)
    probabilities = logits.sigmoid()
    dice = (2 * total(probabilities * targets) + 1) / (total(probabilities) + total(targets) + 1)
    return 2 * entropy + 1 - dice.mean()
