"""Randomly deformed views of cases, for the locator to learn from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from bapmos.geometry.field import interpolate
from bapmos.model.card import LocatorSpec

_TURN_RADIANS = 0.25
_ZOOM = 0.2
_STRETCH = 0.12
_SHIFT = 0.14
_TILT = 0.15
_BEND = 0.04
_WRAP = 0.4
_BOLD = 1.7
_DROPOUT_RATES = (0.1, 0.1, 0.4, 0.4, 1.0)


@dataclass(frozen=True, eq=False)
class Thumbnail:
    """A volume or a slice at the locator's size.

    `planes` is 8-bit [depth, 1 + organs, side, side]: the image, then how much each organ covers.
    `labelled` [depth, organs] is the share of each layer that was contoured. `content` is the
    share of the square's rows and columns that the image fills.
    """

    planes: np.ndarray
    labelled: np.ndarray
    content: tuple[float, float]


@dataclass(frozen=True, eq=False)
class Views:
    """A batch. `targets` is [B, organs, depth, rows, columns], and `weights` broadcasts to it."""

    slices: Tensor
    embeddings: Tensor | None
    targets: Tensor
    weights: Tensor


def draw_views(
    thumbnails: Sequence[Thumbnail],
    embeddings: Tensor | None,
    spec: LocatorSpec,
    rng: np.random.Generator,
    device: torch.device,
    bold: bool,
) -> Views:
    """One view of each thumbnail, and of its embedding [256, m, m] under the same deformation.

    `bold` views make up for having few patients, with wider changes of shape and of contrast.
    """
    gain = _BOLD if bold else 1.0
    depth = spec.usual_depth if spec.volumetric else 1
    layers = [_layers(thumbnail, depth, rng) for thumbnail in thumbnails]
    planes = torch.tensor(np.stack([p for p, _ in layers]), device=device)
    weights = torch.tensor(np.stack([w for _, w in layers]), device=device)
    grids = torch.stack([_deformation(t, depth, spec, gain, rng) for t in thumbnails]).to(device)
    grids = grids.flatten(0, 1)
    warped = F.grid_sample(planes.flatten(0, 1), grids.permute(0, 2, 3, 1), align_corners=False)
    warped = warped.view(planes.shape).transpose(1, 2) / 255
    if embeddings is not None:
        coarse = F.adaptive_avg_pool2d(grids, embeddings.shape[-1]).permute(0, 2, 3, 1)
        embeddings = F.grid_sample(embeddings, coarse, padding_mode="border", align_corners=False)
        # Embeddings cannot be augmented as freely as pixels, so the network must not lean on them.
        rates = rng.choice(_DROPOUT_RATES, (len(embeddings), 1, 1, 1))
        kept = (rng.random((*embeddings.shape[:2], 1, 1)) > rates).astype(np.float32)
        kept /= np.maximum(1 - rates, 0.1)
        embeddings = embeddings * torch.tensor(kept, device=device)
    slices = _relit(warped[:, 0], rng)
    if bold:
        slices = _retextured(slices, warped[:, 1:], rng)
    return Views(255 * slices, embeddings, warped[:, 1:], weights.transpose(1, 2)[..., None, None])


def _layers(
    thumbnail: Thumbnail, depth: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """`depth` layers of a volume, stretched and shifted along K."""
    planes, count = thumbnail.planes.astype(np.float32), len(thumbnail.planes)
    if depth == 1:
        return planes, thumbnail.labelled
    slack = abs(count - depth) / 2 + _SHIFT * depth
    offsets = (np.arange(depth) - (depth - 1) / 2) * np.exp(rng.uniform(-_ZOOM, _ZOOM))
    indices = (count - 1) / 2 + rng.uniform(-slack, slack) + offsets
    within = (np.abs(indices - (count - 1) / 2) < count / 2).astype(np.float32)[:, None]
    labelled = thumbnail.labelled[..., None, None]
    planes[:, 1:] *= labelled
    planes, labelled = interpolate(planes, indices, 0), interpolate(labelled, indices, 0)
    planes[:, 1:] /= np.maximum(labelled, 1e-6)
    return planes * within[..., None, None], labelled[..., 0, 0] * within


def _deformation(
    thumbnail: Thumbnail, depth: int, spec: LocatorSpec, gain: float, rng: np.random.Generator
) -> Tensor:
    """Where each pixel of the view comes from: [depth, 2, side, side], x then y from -1 to 1."""
    turn = rng.uniform(-_TURN_RADIANS, _TURN_RADIANS)
    scale = np.exp(gain * (rng.uniform(-_ZOOM, _ZOOM) + rng.uniform(-_STRETCH, _STRETCH, 2)))
    scale[0] *= -1 if spec.mirror and rng.random() < 0.5 else 1
    matrix = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]) * scale
    centre = np.array(thumbnail.content[::-1]) - 1
    knots = np.linspace(-1, 1, 5)
    places = np.stack(np.meshgrid(knots, knots), -1) * (1 - 1 / spec.side) - centre
    # A curved probe wraps tissue around itself, the more the harder it is pressed.
    places[..., 1] += (gain - 1) * rng.uniform(-_WRAP, _WRAP) * (2 * places[..., 0] ** 2 - 0.25)
    places = places @ matrix.T
    along = np.linspace(-1, 1, 3) if depth > 1 else np.zeros(1)
    places = places + along[:, None, None, None] * rng.uniform(-_TILT, _TILT, 2) * gain
    places += centre + rng.uniform(-_SHIFT, _SHIFT, 2) + rng.normal(0, gain * _BEND, places.shape)
    coarse = torch.tensor(places, dtype=torch.float32).permute(0, 3, 1, 2)
    dense = F.interpolate(coarse, spec.side, mode="bilinear", align_corners=True)
    return torch.from_numpy(interpolate(dense.numpy(), np.linspace(0, len(along) - 1, depth), 0))


def _relit(slices: Tensor, rng: np.random.Generator) -> Tensor:
    """Another gamma, gain, uneven lighting and noise, on brightness from 0 to 1."""
    count = len(slices)

    def random(values: np.ndarray) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=slices.device)

    gamma = random(np.exp(rng.uniform(-0.4, 0.4, (count, 1, 1, 1))))
    gain = random(rng.normal(0, 0.2, (count, 1, 4, 4)) + rng.uniform(-0.2, 0.2, (count, 1, 1, 1)))
    gain = F.interpolate(gain, slices.shape[2:], mode="bilinear", align_corners=True).exp()
    grain = random(rng.standard_normal(slices.shape, np.float32))
    grain = 1 + grain * random(rng.uniform(0, 0.1, (count, 1, 1, 1)))
    return (slices.clamp_min(1e-6).log().mul(gamma).exp() * gain * grain).clamp(0, 1)


def _retextured(slices: Tensor, targets: Tensor, rng: np.random.Generator) -> Tensor:
    """Blurred or sharpened, and with each organ brighter or darker against its surroundings."""
    count, organs = targets.shape[:2]
    gains = slices.new_tensor(rng.uniform(-0.35, 0.35, (count, organs, 1, 1, 1)))
    blur = slices.new_tensor(rng.uniform(-1, 1, (count, 1, 1, 1)))
    slices = slices + blur * (F.avg_pool2d(slices, 3, 1, 1) - slices)
    return (slices * F.avg_pool2d((targets * gains).sum(1), 5, 1, 2).exp()).clamp(0, 1)
