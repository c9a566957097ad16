"""SAM's mask decoder for many prompts at once, computing only the mask that is used.

The arithmetic is stock SAM's, rearranged. A prompt has about ten tokens and an image thousands
of positions, so each attention's projections are multiplied into the tokens and never applied to
the image. The two transposed convolutions are matrix products.
"""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from segment_anything.modeling import Sam
from segment_anything.modeling.transformer import Attention
from torch import Tensor, nn

from bapmos.geometry.field import Field, Rect
from bapmos.prompts.geometry import SlicePrompt

UPSCALE = 4
# Token kinds. The first four index stock's point embeddings.
_NEGATIVE, _POSITIVE, _TOP_LEFT, _BOTTOM_RIGHT, _NOT_A_POINT, _PADDING = range(6)
# Image positions decoded together: what a CPU's cache, or a small GPU's memory, holds.
_BATCH_POSITIONS = {"cpu": 2**12, "cuda": 2**17}


@dataclass(frozen=True)
class Query:
    """A prompt for the model's n-th `organ` (None for any other), on SAM's padded `square`.

    The answer is needed only in `region`, if that is given.
    """

    prompt: SlicePrompt
    organ: int | None
    square: Rect
    region: Rect | None = None


class Decoder(nn.Module):
    """A trainable copy of the stock decoder, with one learned token for each organ."""

    kinds: Tensor
    frequencies: Tensor
    no_mask: Tensor

    def __init__(self, sam: Sam, organ_count: int = 0) -> None:
        super().__init__()
        stock, prompts = copy.deepcopy(sam.mask_decoder), sam.prompt_encoder
        self.transformer = stock.transformer
        self.upscaling = stock.output_upscaling
        self.head = stock.output_hypernetworks_mlps[0]
        self.output_tokens = nn.Parameter(
            torch.cat([stock.iou_token.weight, stock.mask_tokens.weight])
        )
        # These are added to the output tokens, so zeros leave stock SAM as it is.
        self.organ_tokens = nn.Parameter(torch.zeros(organ_count, *self.output_tokens.shape))
        self.requires_grad_(True)
        kinds = [e.weight for e in (*prompts.point_embeddings, prompts.not_a_point_embed)]
        frozen = {
            "kinds": torch.cat([*kinds, torch.zeros_like(kinds[0])]),
            "frequencies": prompts.pe_layer.positional_encoding_gaussian_matrix,
            "no_mask": prompts.no_mask_embed.weight,
        }
        for name, tensor in frozen.items():
            self.register_buffer(name, tensor.clone(), persistent=False)
        self._positions: dict[tuple[int, torch.device], Tensor] = {}

    def forward(self, embeddings: Tensor, queries: Sequence[Query]) -> Tensor:
        """Logits [B, 4 side, 4 side] from one embedding [side, side, 256] for each query."""
        return self._upscale(*self._mix(embeddings, queries))

    @torch.inference_mode()
    def predict(self, embeddings: Sequence[Tensor], queries: Sequence[Query]) -> list[Field]:
        """Each query's logits, as a field over its slice."""
        fields: list[Field] = []
        if not queries:
            return fields
        side = len(embeddings[0])
        size = max(1, _BATCH_POSITIONS[self.no_mask.device.type] // side**2)
        for start in range(0, len(queries), size):
            batch = queries[start : start + size]
            image, filters = self._mix(torch.stack(list(embeddings[start : start + size])), batch)
            cells = [_cells(query, side) for query in batch]
            top, left = np.min(cells, 0)[:2]
            bottom, right = np.max(cells, 0)[2:]
            logits = self._upscale(image[:, top:bottom, left:right], filters).cpu().numpy()
            for values, query in zip(logits, batch, strict=True):
                edges = np.array([top, left, bottom, right]) * np.tile(query.square.size / side, 2)
                fields.append(Field(values, Rect(*edges.tolist())))
        return fields

    def _mix(self, embeddings: Tensor, queries: Sequence[Query]) -> tuple[Tensor, Tensor]:
        """The two-way transformer: the updated image, and the filter [B, 32] that reads it."""
        prompts, blocked = self._tokens(queries)
        positions = self._image_positions(embeddings.shape[1])
        image = embeddings.flatten(1, 2) + self.no_mask
        tokens = prompts
        for layer in self.transformer.layers:
            if layer.skip_first_layer_pe:
                tokens = _among_tokens(layer.self_attn, tokens, tokens, blocked)
            else:
                tokens = tokens + _among_tokens(layer.self_attn, tokens + prompts, tokens, blocked)
            tokens = layer.norm1(tokens)
            placed = image + positions
            read = _read_image(layer.cross_attn_token_to_image, tokens + prompts, placed, image)
            tokens = layer.norm2(tokens + read)
            tokens = layer.norm3(tokens + layer.mlp(tokens))
            attention = layer.cross_attn_image_to_token
            image = _write_image(attention, tokens + prompts, tokens, placed, image, blocked)
            image = layer.norm4(image)
        mask_token, attention = tokens[:, 1:2], self.transformer.final_attn_token_to_image
        read = _read_image(attention, mask_token + prompts[:, 1:2], image + positions, image)
        filters = self.head(self.transformer.norm_final_attn(mask_token + read))[:, 0]
        return image.view(embeddings.shape), filters

    def _upscale(self, image: Tensor, filters: Tensor) -> Tensor:
        first, norm, _, second, _ = self.upscaling
        batch, rows, columns, _ = image.shape
        doubled = _transposed(first, image.reshape(-1, image.shape[-1]))
        doubled = F.gelu(F.layer_norm(doubled, norm.weight.shape, norm.weight, norm.bias, norm.eps))
        features = F.gelu(_transposed(second, doubled)).view(batch, -1, filters.shape[1])
        logits = (filters[:, None] @ features.mT).view(batch, rows, columns, 2, 2, 2, 2)
        return logits.permute(0, 1, 3, 5, 2, 4, 6).reshape(batch, UPSCALE * rows, -1)

    def _tokens(self, queries: Sequence[Query]) -> tuple[Tensor, Tensor]:
        """Tokens [B, T, 256], and a bias [B, T] that hides the padding from attention."""
        listed = [_places(query) for query in queries]
        table = np.full((len(listed), max(map(len, listed)), 3), _PADDING, np.float32)
        for row, places in zip(table, listed, strict=True):
            row[: len(places)] = places
        places_xy, kinds = torch.tensor(table).to(self.no_mask).split(2, -1)
        sparse = self._encode(places_xy) * (kinds < _NOT_A_POINT) + self.kinds[kinds[..., 0].long()]
        choices = F.pad(self.organ_tokens, (0, 0, 0, 0, 0, 1)) + self.output_tokens
        outputs = torch.stack([choices[-1 if q.organ is None else q.organ] for q in queries])
        blocked = torch.where(kinds[..., 0] == _PADDING, -torch.inf, 0).to(sparse)
        return torch.cat([outputs, sparse], 1), F.pad(blocked, (outputs.shape[1], 0))

    def _encode(self, places_xy: Tensor) -> Tensor:
        angles = 2 * math.pi * (2 * places_xy - 1) @ self.frequencies
        return torch.cat([angles.sin(), angles.cos()], -1)

    def _image_positions(self, side: int) -> Tensor:
        key = (side, self.no_mask.device)
        if key not in self._positions:
            with torch.inference_mode(False):
                steps = (torch.arange(side).to(self.no_mask) + 0.5) / side
                self._positions[key] = self._encode(torch.cartesian_prod(steps, steps).flip(1))
        return self._positions[key]


def _places(query: Query) -> list[tuple[float, float, int]]:
    """Each prompt token's x and y, as shares of the square, and its kind."""
    height, width = query.square.size
    places = [
        ((click.column + 0.5) / width, (click.row + 0.5) / height, int(click.positive))
        for click in query.prompt.clicks
    ]
    if (box := query.prompt.box) is None:
        return [*places, (0, 0, _NOT_A_POINT)]
    return [
        *places,
        (box.left / width, box.top / height, _TOP_LEFT),
        (box.right / width, box.bottom / height, _BOTTOM_RIGHT),
    ]


def _cells(query: Query, side: int) -> tuple[int, int, int, int]:
    """The embedding's cells that the query's region needs, with room to interpolate."""
    edges = (query.region or query.square).edges * np.tile(side / query.square.size, 2)
    rows, columns = Rect(*edges).grown(0, 1 / UPSCALE).window((side, side))
    return rows.start, columns.start, rows.stop, columns.stop


def _heads(attention: Attention, tokens: Tensor) -> Tensor:
    """[B, T, heads * D] to [B, heads, T, D]."""
    return tokens.unflatten(-1, (attention.num_heads, -1)).transpose(1, 2)


def _through(attention: Attention, tokens: Tensor, weight: Tensor) -> Tensor:
    """Each head of `tokens` [B, heads, T, D] times its rows of `weight`: [B, heads * T, C]."""
    rows = weight.unflatten(0, (attention.num_heads, -1))
    return torch.einsum("bhtd,hdc->bhtc", tokens, rows).flatten(1, 2)


def _among_tokens(attention: Attention, placed: Tensor, tokens: Tensor, blocked: Tensor) -> Tensor:
    projected = attention.q_proj(placed), attention.k_proj(placed), attention.v_proj(tokens)
    query, key, value = (_heads(attention, part) for part in projected)
    scores = query @ key.mT / math.sqrt(query.shape[-1]) + blocked[:, None, None]
    return attention.out_proj((scores.softmax(-1) @ value).transpose(1, 2).flatten(2))


def _read_image(attention: Attention, tokens: Tensor, placed: Tensor, image: Tensor) -> Tensor:
    """What the tokens gather from the image. The key's bias cancels in the softmax."""
    query = _heads(attention, attention.q_proj(tokens))
    folded = _through(attention, query / math.sqrt(query.shape[-1]), attention.k_proj.weight)
    gathered = ((folded @ placed.mT).softmax(-1) @ image).unflatten(1, query.shape[1:3])
    to_value = attention.v_proj.weight.unflatten(0, (attention.num_heads, -1))
    value = torch.einsum("bhtc,hdc->bthd", gathered, to_value).flatten(2)
    return attention.out_proj(value + attention.v_proj.bias)


def _write_image(
    attention: Attention,
    keys: Tensor,
    tokens: Tensor,
    placed: Tensor,
    image: Tensor,
    blocked: Tensor,
) -> Tensor:
    """The image plus what it gathers from the tokens."""
    key = _heads(attention, attention.k_proj(keys))
    key = key / math.sqrt(key.shape[-1])
    bias = (key * attention.q_proj.bias.view(attention.num_heads, 1, -1)).sum(-1) + blocked[:, None]
    folded = _through(attention, key, attention.q_proj.weight)
    scores = torch.baddbmm(bias.flatten(1)[..., None], folded, placed.mT)
    weights = scores.unflatten(1, key.shape[1:3]).softmax(2).flatten(1, 2)
    value = _heads(attention, attention.v_proj(tokens))
    # Each head's weights sum to one, so each can carry its share of the output's bias.
    written = _through(attention, value, attention.out_proj.weight.T)
    return torch.baddbmm(image, weights.mT, written + attention.out_proj.bias / attention.num_heads)


def _transposed(convolution: nn.ConvTranspose2d, cells: Tensor) -> Tensor:
    """A 2 x 2 transposed convolution of stride 2: [N, inputs] to [4 N, outputs]."""
    assert convolution.bias is not None
    weight = convolution.weight.permute(0, 2, 3, 1).flatten(1)
    return torch.addmm(convolution.bias.repeat(4), cells, weight).view(4 * len(cells), -1)
