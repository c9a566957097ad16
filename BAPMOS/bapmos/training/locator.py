"""Trains one of the locator's networks."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from bapmos.model.card import LocatorSpec
from bapmos.model.device import Device
from bapmos.model.locator import standardized
from bapmos.model.unet import UNet
from bapmos.organs import Organ, nested
from bapmos.training.locator_views import Thumbnail, Views, draw_views
from bapmos.training.loop import adam, seeded, set_rate, step_rng
from bapmos.training.muon import Muon

_BATCH_VOLUMES, _BATCH_SLICES = 2, 8
_RATE, _DECAY = 0.02, 0.05


class LocatorTrainer:
    """Takes `steps` steps. `embed` gives a 2D locator the embeddings of the numbered thumbnails."""

    def __init__(
        self,
        spec: LocatorSpec,
        organs: Sequence[Organ],
        thumbnails: Sequence[Thumbnail],
        embed: Callable[[Sequence[int]], Tensor],
        steps: int,
        seed: int,
        device: Device,
        bold: bool,
    ) -> None:
        self.spec, self._thumbnails, self._embed = spec, thumbnails, embed
        self.seed, self._device, self._bold = seed, device, bold
        self.step, self.steps = 0, steps
        rivals = [[a != b and not nested(a, b) for b in organs] for a in organs]
        self._rivals = torch.tensor(rivals, dtype=torch.float32, device=device.torch_device)
        with seeded(seed):
            self.network = UNet(len(organs), spec.widths, spec.volumetric)
        shares = np.mean([t.planes[:, 1:].mean((0, 2, 3)) / 255 for t in thumbnails], 0)
        self.network.expect(torch.tensor(shares))
        self.network.to(device.torch_device, memory_format=self.network.layout)  # type: ignore[call-overload]
        kernels: list[Tensor] = []
        others: list[Tensor] = []
        for name, weight in self.network.named_parameters():
            (kernels if weight.ndim > 1 and "head" not in name else others).append(weight)
        self._optimizers = [
            Muon(kernels, _RATE, _DECAY),
            adam(others, _RATE / 2),
        ]

    @property
    def finished(self) -> bool:
        """Whether every step has been taken."""
        return self.step >= self.steps

    def advance(self) -> dict[str, Any]:
        """Take one step, and return what there is to report of it."""
        rng = step_rng(self.seed, self.step)
        count, volumetric = len(self._thumbnails), self.spec.volumetric
        size = _BATCH_VOLUMES if volumetric else _BATCH_SLICES
        chosen = rng.choice(count, size, replace=count < size).tolist()
        embeddings = None if volumetric else self._embed(chosen)
        thumbnails = [self._thumbnails[n] for n in chosen]
        target = self._device.torch_device
        views = draw_views(thumbnails, embeddings, self.spec, rng, target, self._bold)
        with torch.autocast("cpu", torch.bfloat16, self._device.bf16):
            logits = self.network(standardized(views.slices), views.embeddings)
        loss = _loss(logits.float(), views, self._rivals)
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


def _loss(logits: Tensor, views: Views, rivals: Tensor) -> Tensor:
    """Cross-entropy plus Dice, where an organ is contoured or one that it cannot overlap is."""
    logits, targets = logits.contiguous(), views.targets.contiguous()
    taken = (rivals @ (targets * views.weights).flatten(2)).view(targets.shape)
    weights = torch.maximum(views.weights, taken.clamp_max(1))

    def total(values: Tensor) -> Tensor:
        return (values * weights).sum((2, 3, 4))

    entropy = total(F.binary_cross_entropy_with_logits(logits, targets, reduction="none")).sum()
    probabilities = logits.sigmoid()
    dice = (2 * total(probabilities * targets) + 1) / (total(probabilities) + total(targets) + 1)
    return 2 * entropy / weights.sum().clamp_min(1) + 1 - dice.mean()
