"""SAM's frozen image encoder at any input size, with fused attention."""

import copy
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from segment_anything.modeling import Sam
from segment_anything.modeling.image_encoder import Block, get_rel_pos
from torch import Tensor, nn

from bapmos.model.device import Device
from bapmos.model.frame import PATCH
from bapmos.model.quantized import Int8Linear
from bapmos.progress import Pause, carry_on

_MEAN, _DEVIATION = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_CALIBRATION_SIZE = 224
# Work is cut into pieces of about this many values: on a CPU so that they stay in its cache,
# and on a GPU so that a small card holds them.
_PIECE = {"cpu": 2**20, "cuda": 2**27}

Layer = Callable[[Tensor], Tensor]


class Encoder:
    """Turns windowed slices into embeddings."""

    def __init__(self, sam: Sam, input_size: int, device: Device) -> None:
        self.input_size = input_size
        self._device = device
        self._stock = sam.image_encoder
        if device.torch_device.type != "cpu":
            self._stock = copy.deepcopy(self._stock).to(device.torch_device)
        self._blocks = [_Block(block) for block in self._stock.blocks]
        self._positions = positions_at(self._stock.pos_embed, input_size)
        if device.precision == "int8":
            self._quantize()

    @torch.inference_mode()
    def __call__(self, canvases: list[np.ndarray], pause: Pause = carry_on) -> Tensor:
        """8-bit slices no larger than the input size, to embeddings [B, side, side, 256]."""
        target = self._device.torch_device
        tokens = self._patches(canvases, self.input_size) + self._positions
        for block in self._blocks:
            pause()
            with torch.autocast(target.type, torch.float16, self._device.precision == "fp16"):
                tokens = block(tokens)
        return self._stock.neck(tokens.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)

    def _patches(self, canvases: list[np.ndarray], size: int) -> Tensor:
        batch = normalized(canvases, size, self._device.torch_device)
        return self._stock.patch_embed(batch).contiguous()

    @torch.inference_mode()
    def _quantize(self) -> None:
        size = _CALIBRATION_SIZE
        tokens = self._patches([_speckle(size)], size) + positions_at(self._stock.pos_embed, size)
        for block in self._blocks:
            tokens = block.quantize(tokens)


def normalized(canvases: list[np.ndarray], size: int, target: torch.device) -> Tensor:
    """8-bit slices as SAM takes them: [B, 3, size, size], by ImageNet's statistics, and padded."""
    mean, deviation = torch.tensor([_MEAN, _DEVIATION], device=target)[..., None, None]
    batch = torch.zeros(len(canvases), 3, size, size, device=target)
    for padded, canvas in zip(batch, canvases, strict=True):
        rows, columns = canvas.shape
        padded[:, :rows, :columns] = (torch.tensor(canvas, device=target) - mean) / deviation
    return batch


def positions_at(stock: Tensor, size: int) -> Tensor:
    """Stock SAM's position embeddings, for an input of `size` pixels."""
    channels = stock.permute(0, 3, 1, 2)
    resized = F.interpolate(channels, size // PATCH, mode="bicubic", antialias=True)
    return resized.permute(0, 2, 3, 1).contiguous()


class _Block:
    """One of the stock encoder's blocks, computed without its large intermediate arrays."""

    def __init__(self, stock: Block) -> None:
        self.stock = stock
        self.layers: dict[str, Layer] = {
            "qkv": stock.attn.qkv,
            "proj": stock.attn.proj,
            "expand": stock.mlp.lin1,
            "contract": stock.mlp.lin2,
        }

    def __call__(self, tokens: Tensor) -> Tensor:
        """[B, side, side, C], updated in place."""
        stock, layers = self.stock, self.layers
        channels = tokens.shape[-1]
        rows = _PIECE[tokens.device.type] // (2 * channels)
        pieces = tokens.view(-1, channels).split(rows)
        qkv = torch.cat([layers["qkv"](stock.norm1(piece)) for piece in pieces])
        attended = self._attend(qkv.view(*tokens.shape[:3], -1)).reshape(-1, channels)
        for piece, update in zip(pieces, attended.split(rows), strict=True):
            piece += layers["proj"](update)
            piece += layers["contract"](F.gelu(layers["expand"](stock.norm2(piece))))
        return tokens

    def quantize(self, tokens: Tensor) -> Tensor:
        """Run on typical `tokens`, and replace each layer by one fitted to what it was given."""

        def fitting(name: str, linear: Layer) -> Layer:
            def run(sample: Tensor) -> Tensor:
                assert isinstance(linear, nn.Linear)
                self.layers[name] = Int8Linear(linear, sample)
                return self.layers[name](sample)

            return run

        self.layers.update({name: fitting(name, layer) for name, layer in self.layers.items()})
        return self(tokens)

    def _attend(self, qkv: Tensor) -> Tensor:
        batch, side, _, width = qkv.shape
        window = self.stock.window_size or side
        count = -(-side // window)
        if count * window > side:
            # Stock pads with zeros before the projection, which therefore yields its bias.
            padded = self.stock.attn.qkv.bias.to(qkv.dtype).repeat(batch, *[count * window] * 2, 1)
            padded[:, :side, :side] = qkv
            qkv = padded
        windows = qkv.view(batch, count, window, count, window, width).transpose(2, 3)
        attended = self._attend_within(windows.reshape(-1, window * window, width), window)
        attended = attended.view(batch, count, count, window, window, -1).transpose(2, 3)
        return attended.reshape(batch, count * window, count * window, -1)[:, :side, :side]

    def _attend_within(self, qkv: Tensor, side: int) -> Tensor:
        """Attention inside each of the square windows [W, side * side, 3 C]."""
        attention = self.stock.attn
        count, length, _ = qkv.shape
        heads = attention.num_heads
        query, key, value = qkv.view(count, length, 3, heads, -1).permute(2, 0, 3, 1, 4)
        by_row = get_rel_pos(side, side, attention.rel_pos_h)
        by_column = get_rel_pos(side, side, attention.rel_pos_w)
        output = qkv.new_empty(count, length, heads, query.shape[-1])
        piece = _PIECE[qkv.device.type]
        windows = max(1, piece // (heads * length * length))
        group = max(1, min(heads, piece // (length * length)))
        rows = max(1, min(length, 4 * piece // length))
        for w in (slice(n, n + windows) for n in range(0, count, windows)):
            for h in (slice(n, n + group) for n in range(0, heads, group)):
                q, k, v = (part[w, h].contiguous() for part in (query, key, value))
                grid = q.unflatten(2, (side, side))
                row_bias = torch.einsum("bnhwc,hkc->bnhwk", grid, by_row).flatten(2, 3)
                column_bias = torch.einsum("bnhwc,wkc->bnhwk", grid, by_column).flatten(2, 3)
                row_bias, column_bias = row_bias.contiguous(), column_bias.contiguous()
                for r in (slice(n, n + rows) for n in range(0, length, rows)):
                    bias = row_bias[:, :, r, :, None] + column_bias[:, :, r, None, :]
                    attended = F.scaled_dot_product_attention(q[:, :, r], k, v, bias.flatten(3))
                    output[w, r, h] = attended.transpose(1, 2)
        return output


def _speckle(size: int) -> np.ndarray:
    """A fixed picture with ultrasound's texture, from black to white, to fit the rounding to."""
    generator = torch.Generator().manual_seed(0)

    def noise(cells: int) -> Tensor:
        coarse = torch.randn(1, 1, cells, cells, generator=generator)
        return F.interpolate(coarse, size, mode="bicubic")[0, 0]

    echo = (0.8 + 0.7 * noise(5) + 0.3 * noise(20)).clamp_min(0)
    return (90 * echo * (1 + 0.25 * noise(100))).clamp(0, 255).to(torch.uint8).numpy()
