"""Embeddings of slices, computed once."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from bapmos.geometry.image import pixel_hash
from bapmos.model.backbone import Backbone
from bapmos.model.cache import EmbeddingCache
from bapmos.model.device import Device
from bapmos.model.encoder import Encoder
from bapmos.progress import Pause, carry_on

# Raise this whenever the encoder's arithmetic changes, so that old embeddings are not reused.
_ENCODER_VERSION = 1
_MEMORY_BYTES = 2**28
_GPU_BATCH_PIXELS = 2**21


class Embedder:
    """The frozen encoder behind a cache in memory and another on disk."""

    def __init__(
        self,
        backbone: Backbone,
        input_size: int,
        device: Device,
        cache: EmbeddingCache | None = None,
    ) -> None:
        self.backbone = backbone
        self.input_size = input_size
        self.device = device
        self._disk = cache or EmbeddingCache()
        self._memory: OrderedDict[str, Tensor] = OrderedDict()
        self._signature = f"{_ENCODER_VERSION} {backbone.identity} {input_size} {device.precision}"

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self.backbone.sam, self.input_size, self.device)

    def key(self, canvas: np.ndarray) -> str:
        """What identifies a canvas's embedding: its pixels, the weights and the arithmetic."""
        return hashlib.sha256(f"{self._signature} {pixel_hash(canvas)}".encode()).hexdigest()[:40]

    def knows(self, key: str) -> bool:
        """Whether an embedding needs no encoding."""
        return self._recall(key) is not None

    def fetch(
        self, keys: Sequence[str], canvas: Callable[[int], np.ndarray], pause: Pause = carry_on
    ) -> Tensor:
        """Embeddings [B, side, side, 256], asking for the n-th `canvas` only to encode it."""
        found = {key: kept for key in keys if (kept := self._recall(key)) is not None}
        missing = list({key: n for n, key in enumerate(keys) if key not in found}.values())
        for start in range(0, len(missing), self.batch_size):
            batch = missing[start : start + self.batch_size]
            # Rounding new embeddings as the cache does makes cold and warm runs agree exactly.
            encoded = (
                self._encoder([canvas(n) for n in batch], pause).half().contiguous().cpu().numpy()
            )
            for n, embedding in zip(batch, encoded, strict=True):
                self._disk.put(keys[n], embedding)
                found[keys[n]] = self._remember(keys[n], embedding)
        return torch.stack([found[key] for key in keys]).float()

    @property
    def batch_size(self) -> int:
        """How many slices are worth encoding together."""
        on_gpu = self.device.torch_device.type == "cuda"
        return max(1, _GPU_BATCH_PIXELS // self.input_size**2) if on_gpu else 1

    def _recall(self, key: str) -> Tensor | None:
        if key in self._memory:
            self._memory.move_to_end(key)
            return self._memory[key]
        stored = self._disk.get(key)
        return None if stored is None else self._remember(key, stored)

    def _remember(self, key: str, embedding: np.ndarray) -> Tensor:
        while len(self._memory) * embedding.nbytes >= _MEMORY_BYTES:
            self._memory.popitem(last=False)
        self._memory[key] = torch.tensor(embedding, device=self.device.torch_device)
        return self._memory[key]
