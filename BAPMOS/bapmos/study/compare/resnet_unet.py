"""The paper's U-Net baseline, on ImageNet's ResNet-18. It takes no prompt."""

import copy
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import safetensors.torch
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.models import resnet18

from bapmos.errors import BapmosError
from bapmos.model.encoder import normalized
from bapmos.training.corpus import Corpus
from bapmos.training.examples import Example
from bapmos.training.loop import adam, seeded, step_rng
from bapmos.training.loss import competing, slice_loss
from bapmos.training.validation import SliceScores, Validation

REPOSITORY, REVISION = "timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf"
_SIDE, _RATE = 256, 1e-4
_WIDTHS, _SKIPS = (512, 256, 128, 64, 32, 16), (256, 128, 64, 64, 0)


def imagenet_weights() -> Path:
    """The encoder's weights (47 MB), downloaded once."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(REPOSITORY, "model.safetensors", revision=REVISION))
    except Exception as error:  # The hub's client lets its transport's own errors through.
        raise BapmosError(
            f"The U-Net's weights could not be downloaded from huggingface.co/{REPOSITORY}. Check"
            " the network and the disk, or leave it out with --skip unet."
        ) from error


class ResNetUNet(nn.Module):
    """Logits [B, organs, side, side] from normalised slices [B, 3, side, side]."""

    def __init__(self, organ_count: int) -> None:
        super().__init__()
        net = resnet18()
        net.load_state_dict(safetensors.torch.load_file(imagenet_weights()))
        stem, first = (net.conv1, net.bn1, net.relu), (net.maxpool, net.layer1)
        stages = nn.Sequential(*stem), nn.Sequential(*first), net.layer2, net.layer3, net.layer4
        self.down = nn.ModuleList(stages)
        self.up = nn.ModuleList(
            nn.Sequential(*_convolution(below + skip, width), *_convolution(width, width))
            for below, skip, width in zip(_WIDTHS, _SKIPS, _WIDTHS[1:], strict=False)
        )
        self.head = nn.Conv2d(_WIDTHS[-1], organ_count, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        skips = []
        for stage in self.down:
            skips.append(features := stage(features))
        skips.pop()
        for stage in self.up:
            features = F.interpolate(features, scale_factor=2)
            features = stage(torch.cat([features, skips.pop()], 1) if skips else features)
        return self.head(features)


class UNetTrainer:
    """One slice a step, never augmented. Keeps the network with the best objective."""

    def __init__(
        self,
        corpus: Corpus,
        examples: Sequence[Example],
        validation: Validation,
        epochs: int,
        patience: int | None,
        seed: int,
    ) -> None:
        self._examples, self._validation, self._seed = examples, validation, seed
        self._device, self._rivals = corpus.embedder.device, competing(corpus.organs)
        self._patience = (patience or math.inf) * len(examples)
        self.step, self.steps = 0, epochs * len(examples)
        with seeded(seed):
            self.network = ResNetUNet(len(corpus.organs))
        self.network.to(self._device.torch_device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._optimizer = adam(self.network.parameters(), _RATE)
        self.best: dict[str, Any] = {"step": 0, "msd": math.inf}

    @property
    def finished(self) -> bool:
        """Whether the epochs are spent, or the patience."""
        return self.step >= min(self.steps, self.best["step"] + self._patience)

    def advance(self) -> dict[str, Any]:
        """Take one step, and validate if it ends an epoch."""
        epoch, position = divmod(self.step, len(self._examples))
        order = step_rng(self._seed, epoch).permutation(len(self._examples))
        example = self._examples[order[position]]
        organs = sorted({*np.flatnonzero(example.labelled).tolist(), *example.packed})
        self.network.train()
        logits = self._logits(example)[organs]
        targets = torch.zeros_like(logits)
        for organ in example.packed:
            targets[organs.index(organ)] = torch.tensor(_stretched(example.mask(organ)))
        shared = [organ in self._rivals for organ in organs]
        slice_loss(logits, targets, torch.zeros_like(logits), shared, 1).backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, foreach=True)
        self._optimizer.step()
        self._optimizer.zero_grad()
        self.step += 1
        if self.step % len(self._examples):
            return {}
        msd, _ = self._validation.summary(self.scores(self._validation))
        if msd < self.best["msd"]:
            weights = copy.deepcopy(self.network.state_dict())
            self.best = {"step": self.step, "epoch": epoch + 1, "msd": msd, "network": weights}
        return {"epoch": epoch + 1, "msd": msd}

    @torch.no_grad()
    def scores(self, slices: Validation) -> SliceScores:
        """The network's scores as it stands."""
        self.network.eval()
        scores: SliceScores = {}
        for n, example in enumerate(slices.examples):
            logits = F.interpolate(
                self._logits(example)[None], example.frame.shape, mode="bilinear"
            )
            scores |= slices.judge(n, dict(enumerate(logits[0].cpu().numpy())))
        return scores

    def state(self) -> dict[str, Any]:
        """All that is needed to go on from here."""
        weights = {"network": self.network.state_dict(), "optimizer": self._optimizer.state_dict()}
        return {"step": self.step, "best": self.best, **weights}

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from `state`."""
        self.step, self.best = state["step"], state["best"]
        self.network.load_state_dict(state["network"])
        self._optimizer.load_state_dict(state["optimizer"])

    def _logits(self, example: Example) -> Tensor:
        pixels = normalized([_stretched(example.canvas)], _SIDE, self._device.torch_device)
        with torch.autocast("cpu", torch.bfloat16, self._device.bf16):
            logits = self.network(pixels.contiguous(memory_format=torch.channels_last))
        return logits[0].float().contiguous()


def _convolution(inputs: int, outputs: int) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


def _stretched(plane: np.ndarray) -> np.ndarray:
    """Pillow takes the nearest pixel of a mask, whatever it is asked."""
    picture = PIL.Image.fromarray(plane).resize((_SIDE, _SIDE), PIL.Image.Resampling.BILINEAR)
    return np.asarray(picture) > 0 if plane.dtype == bool else np.asarray(picture)
