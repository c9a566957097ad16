"""The locator's network: a small U-Net in two or three dimensions."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

STRIDE = 16
"""In-plane sizes must be multiples of this, which is also SAM's patch."""
_EMBEDDING_LEVEL = 2


class _VolumeNorm(nn.InstanceNorm3d):
    """Instance normalisation through batch_norm, which keeps channels-last data as it is."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, affine=True)

    def forward(self, input: Tensor) -> Tensor:
        volumes = input.split(1)
        return torch.cat(
            [F.batch_norm(each, None, None, self.weight, self.bias, True) for each in volumes]
        )


class UNet(nn.Module):
    """Slices [B, depth, rows, columns] to logits [B, organs, depth, rows, columns].

    It works at half the in-plane resolution and unfolds its output, which quarters the cost. A
    2D network takes a depth of one, and also reads SAM's embedding of the slice.
    """

    def __init__(self, organ_count: int, widths: tuple[int, ...], volumetric: bool) -> None:
        super().__init__()
        self.volumetric = volumetric
        conv = nn.Conv3d if volumetric else nn.Conv2d

        def unit(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
            convolution = conv(inputs, outputs, size, stride, size // 2, bias=False)
            # A batch of two volumes has no statistics that a new patient would share.
            norm = _VolumeNorm(outputs) if volumetric else nn.BatchNorm2d(outputs)
            return nn.Sequential(convolution, norm, nn.ReLU(inplace=True))

        pairs = list(pairwise(widths))
        self.entries = nn.ModuleList([unit(4, widths[0]), *(unit(a, b, 3, 2) for a, b in pairs)])
        self.downs = nn.ModuleList(unit(width, width) for width in widths)
        self.narrowings = nn.ModuleList(unit(b, a, 1) for a, b in pairs)
        self.ups = nn.ModuleList(unit(width, width) for width in widths[:-1])
        self.head = conv(widths[0], 4 * organ_count, 1)
        self.reader = None if volumetric else unit(256, widths[_EMBEDDING_LEVEL], 1)
        self.layout = torch.channels_last_3d if volumetric else torch.channels_last

    @torch.no_grad()
    def expect(self, shares: Tensor) -> None:
        """Start from each organ's share of the image, or small ones take long to be noticed."""
        self.head.get_parameter("bias").copy_(shares.logit(1e-3).repeat_interleave(4))

    def forward(self, slices: Tensor, embeddings: Tensor | None = None) -> Tensor:
        """`embeddings` [B, 256, rows / 8, columns / 8] cover the same area as the slices."""
        features = F.pixel_unshuffle(slices[:, :, None], 2).transpose(1, 2)
        features = features if self.volumetric else features[:, :, 0]
        features = features.contiguous(memory_format=self.layout)
        skips = []
        for level, (entry, down) in enumerate(zip(self.entries, self.downs, strict=True)):
            features = entry(features)
            if level == _EMBEDDING_LEVEL and self.reader is not None:
                features = features + self.reader(embeddings)
            features = features + down(features)
            skips.append(features)
        for level in reversed(range(len(self.ups))):
            skip = skips[level]
            coarse = self.narrowings[level](features)
            features = skip + F.interpolate(coarse, skip.shape[2:], mode="nearest-exact")
            features = features + self.ups[level](features)
        logits = self.head(features)
        logits = logits if self.volumetric else logits[:, :, None]
        return F.pixel_shuffle(logits.transpose(1, 2), 2).transpose(1, 2)
