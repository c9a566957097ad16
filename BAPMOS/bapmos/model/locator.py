"""Says where each organ roughly is, with no prompt."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage, special
from torch import Tensor, nn

from bapmos.model.card import LocatorSpec
from bapmos.model.unet import STRIDE, UNet

_ZOOMS = (1.0, 1.0, 0.9, 1.1)


@dataclass(frozen=True, eq=False)
class Located:
    """Arrays [organs, depth, side, side] over SAM's square, and from the first slice to the last.

    `spread` is the deviation of the probability between views and networks.
    """

    logits: np.ndarray
    spread: np.ndarray

    @cached_property
    def doubt(self) -> np.ndarray:
        """p (1 - p), blurred in 3D over a twentieth of the side. Layers are two pixels thick."""
        probability, sigma = special.expit(self.logits), self.logits.shape[-1] / 20
        return ndimage.gaussian_filter(
            probability * (1 - probability), (0, sigma / 2, sigma, sigma)
        )


class Locator(nn.Module):
    """Networks that each see a few views of the image. The first has half of the votes."""

    def __init__(self, spec: LocatorSpec, networks: Sequence[UNet]) -> None:
        super().__init__()
        self.spec = spec
        self.networks = nn.ModuleList(networks)
        self.members = tuple(networks)
        self.eval()

    @classmethod
    def untrained(cls, spec: LocatorSpec, organ_count: int) -> "Locator":
        """A locator of the right shape to load weights into."""
        shape = organ_count, spec.widths, spec.volumetric
        return cls(spec, [UNet(*shape) for _ in range(spec.networks)])

    def knows(self, organ: int) -> bool:
        """Whether any of the networks learned the numbered organ. If not, it is nowhere."""
        return sum(unseen == organ for _, unseen in self.spec.unlearned) < len(self.members)

    @torch.inference_mode()
    def locate(self, slices: np.ndarray, embedding: Tensor | None = None) -> Located:
        """From 8-bit `slices` [depth, side, side]; a 2D locator also takes SAM's `embedding`."""
        device = next(self.parameters()).device
        views = torch.zeros(len(_ZOOMS), 2, 3, device=device)
        for n, zoom in enumerate(_ZOOMS):
            views[n, 0, 0] = -zoom if self.spec.mirror and n % 2 else zoom
            views[n, 1, 1] = zoom
        if not self.spec.mirror:
            views[1, :, 2] = 3 / self.spec.side
        shown = _warp(torch.tensor(slices, device=device).float()[None], views, "zeros")
        features = None
        if embedding is not None:
            features = _warp(embedding_cells(embedding, self.spec)[None], views, "border")
        back = torch.linalg.inv(views[..., :2])
        back = torch.cat([back, -back @ views[..., 2:]], -1)
        answers = []
        for network in self.members:
            logits = network(standardized(shown), features)
            answers.append(_warp(logits.flatten(1, 2), back, "border").view(logits.shape))
        opinions = torch.stack(answers)
        # Averaging the networks' probabilities turns their disagreement into doubt.
        votes = torch.ones_like(opinions[:, 0, :, :1, :1, :1])
        votes[0] = max(1, len(votes) - 1)
        for member, organ in self.spec.unlearned:
            votes[member, organ] = 0
        votes /= votes.sum(0).clamp_min(1)
        mean = (votes * opinions.mean(1).sigmoid()).sum(0)
        spread = (votes * (opinions.sigmoid() - mean).square().mean(1)).sum(0).sqrt()
        return Located(mean.logit(1e-6).cpu().numpy(), spread.cpu().numpy())


def standardized(slices: Tensor) -> Tensor:
    """Brightness from 0 to 255, as the network takes it."""
    return (slices - 96) / 64


def embedding_cells(embedding: Tensor, spec: LocatorSpec) -> Tensor:
    """An embedding [n, n, 256] as [256, m, m], at the level where the network reads it."""
    return F.adaptive_avg_pool2d(embedding.permute(2, 0, 1), 2 * spec.side // STRIDE)


def depth_weights(count: int, depth: int) -> np.ndarray:
    """The matrix [depth, count] that resamples `count` slices to `depth`, without aliasing."""
    positions = (np.arange(depth)[:, None] + 0.5) * count / depth - 0.5
    weights = np.maximum(1 - np.abs(positions - np.arange(count)) / max(1, count / depth), 0)
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def layers_of(slices: np.ndarray, depth: int) -> np.ndarray:
    """`slices` [K, ...] resampled to `depth` layers."""
    weights = torch.from_numpy(depth_weights(len(slices), depth))
    return torch.tensordot(weights, torch.tensor(slices).float(), 1).numpy()


def _warp(images: Tensor, matrices: Tensor, padding: str) -> Tensor:
    images = images.expand(len(matrices), -1, -1, -1)
    grid = F.affine_grid(matrices, list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, padding_mode=padding, align_corners=False)
