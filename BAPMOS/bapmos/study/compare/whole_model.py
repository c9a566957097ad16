"""SAM's image encoder in a form that learns, for the baseline that tunes the whole model."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from bapmos.model.embedder import Embedder
from bapmos.model.encoder import normalized, positions_at
from bapmos.training.corpus import Corpus
from bapmos.training.examples import Example

ENCODER_RATE = 1e-5
# Activations are kept for so many pixels, and computed twice for the rest of a batch.
_PIECE_PIXELS = 2**19


class TunableEncoder(nn.Module):
    """A copy of stock SAM's encoder at the `embedder`'s input size."""

    def __init__(self, embedder: Embedder) -> None:
        super().__init__()
        self._size, self._device = embedder.input_size, embedder.device
        self.stock = copy.deepcopy(embedder.backbone.sam.image_encoder)
        self.stock.pos_embed = nn.Parameter(positions_at(self.stock.pos_embed, self._size))
        self.requires_grad_(True).to(self._device.torch_device)

    def forward(self, canvases: list[np.ndarray]) -> Tensor:
        """Embeddings [B, side, side, 256]."""
        batch = normalized(canvases, self._size, self._device.torch_device)
        *first, last = batch.split(max(1, _PIECE_PIXELS // self._size**2))
        with torch.autocast("cpu", torch.bfloat16, self._device.bf16):
            pieces = [checkpoint(self.stock, piece, use_reentrant=False) for piece in first]
            channels = torch.cat([*pieces, self.stock(last)])
        return channels.permute(0, 2, 3, 1).float()


class LiveCorpus(Corpus):
    """The slices of `corpus`, embedded afresh by an encoder that keeps changing."""

    def __init__(self, corpus: Corpus, encoder: TunableEncoder) -> None:
        super().__init__(corpus.organs, corpus.cases, corpus.embedder, corpus.grids, corpus.slices)
        self._encoder = encoder

    def embed(self, examples: Sequence[Example]) -> Tensor:
        distinct = list(dict.fromkeys(examples))
        embeddings = self._encoder([example.canvas for example in distinct])
        return embeddings[[distinct.index(example) for example in examples]]
