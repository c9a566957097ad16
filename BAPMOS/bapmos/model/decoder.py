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
# Image positions worked on together: what a CPU's cache, or a small GPU's memory, holds. The
# tokens of several such pieces are worked on together, since their cost is reading the weights.
_PIECE_POSITIONS = {"cpu": 2**12, "cuda": 2**15}
_BATCH_PIECES = 4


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
    """A trainable copy of the stock decoder, with one learned token for each organ.

    On a CPU, `bf16` rounds its products, which training bears and a contour should not.
    """

    kinds: Tensor
    frequencies: Tensor
    no_mask: Tensor

    def __init__(self, sam: Sam, organ_count: int = 0, bf16: bool = False) -> None:
        super().__init__()
        self.bf16 = bf16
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
        with torch.autocast("cpu", torch.bfloat16, self.bf16):
            (image,), filters = self._mix([embeddings], queries)
            return self._upscale(image, filters)

    @torch.inference_mode()
    def predict(self, embeddings: Sequence[Tensor], queries: Sequence[Query]) -> list[Field]:
        """Each query's logits, as a field over its slice."""
        fields: list[Field] = []
        if not queries:
            return fields
        side = len(embeddings[0])
        size = max(1, _PIECE_POSITIONS[self.no_mask.device.type] // side**2)
        for start in range(0, len(queries), size * _BATCH_PIECES):
            stop = min(start + size * _BATCH_PIECES, len(queries))
            pieces = [slice(n, n + size) for n in range(start, stop, size)]
            stacks = [
                embeddings[p.start][None] if size == 1 else torch.stack(list(embeddings[p]))
                for p in pieces
            ]
            with torch.autocast("cpu", torch.bfloat16, self.bf16):
                images, filters = self._mix(stacks, queries[start:stop])
                for piece, image, own in zip(pieces, images, filters.split(size), strict=True):
                    fields += self._fields(image, own, queries[piece])
        return fields

    def _fields(self, image: Tensor, filters: Tensor, queries: Sequence[Query]) -> list[Field]:
        side = image.shape[1]
        cells = [_cells(query, side) for query in queries]
        (top, left), (bottom, right) = np.min(cells, 0)[:2], np.max(cells, 0)[2:]
        logits = self._upscale(image[:, top:bottom, left:right], filters).cpu().numpy()
        shares = np.array([top, left, bottom, right]) / side
        return [
            Field(values, Rect(*(shares * np.tile(query.square.size, 2)).tolist()))
            for values, query in zip(logits, queries, strict=True)
        ]

    def _mix(
        self, embeddings: Sequence[Tensor], queries: Sequence[Query]
    ) -> tuple[list[Tensor], Tensor]:
        """The two-way transformer on a batch in pieces: the images, and their filters [B, 32]."""
        prompts, blocked = self._tokens(queries)
        side = embeddings[0].shape[1]
        positions = self._image_positions(side)
        # Organs on one slice start from the same image, which then stays in the processor's cache.
        distinct = {piece.data_ptr(): piece.flatten(1, 2) for piece in embeddings}
        positions = positions.to(torch.bfloat16 if self.bf16 else positions.dtype)
        plain = {key: (piece + self.no_mask).to(positions) for key, piece in distinct.items()}
        shifted = {key: image + positions for key, image in plain.items()}
        images, placed = ([each[p.data_ptr()] for p in embeddings] for each in (plain, shifted))
        tokens = prompts
        for layer in self.transformer.layers:
            if layer.skip_first_layer_pe:
                tokens = _among_tokens(layer.self_attn, tokens, tokens, blocked)
            else:
                tokens = tokens + _among_tokens(layer.self_attn, tokens + prompts, tokens, blocked)
            tokens = layer.norm1(tokens)
            read = _read_image(layer.cross_attn_token_to_image, tokens + prompts, placed, images)
            tokens = layer.norm2(tokens + read)
            tokens = layer.norm3(tokens + layer.mlp(tokens))
            writing = _writing(layer.cross_attn_image_to_token, tokens + prompts, tokens, blocked)
            for n, parts in enumerate(zip(*(_like(images, part) for part in writing), strict=True)):
                images[n] = layer.norm4(_write_image(images[n], placed[n], *parts))
                placed[n] = images[n] + positions
        mask_token, attention = tokens[:, 1:2], self.transformer.final_attn_token_to_image
        read = _read_image(attention, mask_token + prompts[:, 1:2], placed, images)
        filters = self.head(self.transformer.norm_final_attn(mask_token + read))[:, 0]
        return [image.unflatten(1, (side, side)) for image in images], filters

    def _upscale(self, image: Tensor, filters: Tensor) -> Tensor:
        first, norm, _, second, _ = self.upscaling
        batch, rows, columns, _ = image.shape
        doubled = _transposed(first, image.reshape(-1, image.shape[-1]))
        doubled = F.gelu(F.layer_norm(doubled, norm.weight.shape, norm.weight, norm.bias, norm.eps))
        features = F.gelu(_transposed(second, doubled)).view(batch, -1, filters.shape[1])
        logits = (filters[:, None] @ features.mT).view(batch, rows, columns, 2, 2, 2, 2)
        return (
            logits.permute(0, 1, 3, 5, 2, 4, 6).reshape(batch, UPSCALE * rows, -1).to(self.no_mask)
        )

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
        # Not a matrix product, which autocast would round to a few pixels.
        angles = (2 * math.pi * (2 * places_xy[..., None] - 1) * self.frequencies).sum(-2)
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


def _like(pieces: Sequence[Tensor], batch: Tensor) -> tuple[Tensor, ...]:
    """`batch` cut as the `pieces` are."""
    return batch.split([len(piece) for piece in pieces])


def _read_image(
    attention: Attention, tokens: Tensor, placed: Sequence[Tensor], images: Sequence[Tensor]
) -> Tensor:
    """What the tokens gather from the image. The key's bias cancels in the softmax."""
    query = _heads(attention, attention.q_proj(tokens))
    folded = _through(attention, query / math.sqrt(query.shape[-1]), attention.k_proj.weight)
    pieces = zip(_like(images, folded), placed, images, strict=True)
    gathered = torch.cat([(own @ keys.mT).softmax(-1) @ image for own, keys, image in pieces])
    to_value = attention.v_proj.weight.unflatten(0, (attention.num_heads, -1))
    value = torch.einsum("bhtc,hdc->bthd", gathered.unflatten(1, query.shape[1:3]), to_value)
    return attention.out_proj(value.flatten(2) + attention.v_proj.bias)


def _writing(
    attention: Attention, keys: Tensor, tokens: Tensor, blocked: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """What the tokens offer the image: folded keys, their bias [B, heads, T], and values."""
    key = _heads(attention, attention.k_proj(keys))
    key = key / math.sqrt(key.shape[-1])
    bias = (key * attention.q_proj.bias.view(attention.num_heads, 1, -1)).sum(-1) + blocked[:, None]
    value = _heads(attention, attention.v_proj(tokens))
    # Each head's weights sum to one, so each can carry its share of the output's bias.
    share = attention.out_proj.bias / attention.num_heads
    written = _through(attention, value, attention.out_proj.weight.T) + share
    return _through(attention, key, attention.q_proj.weight), bias, written


def _write_image(
    image: Tensor, placed: Tensor, keys: Tensor, bias: Tensor, values: Tensor
) -> Tensor:
    """The image plus what it gathers from the tokens."""
    scores = torch.baddbmm(bias.flatten(1)[..., None], keys, placed.mT)
    weights = scores.unflatten(1, bias.shape[1:]).softmax(2).flatten(1, 2)
    return torch.baddbmm(image, weights.mT, values)


def _transposed(convolution: nn.ConvTranspose2d, cells: Tensor) -> Tensor:
    """A 2 x 2 transposed convolution of stride 2: [N, inputs] to [4 N, outputs]."""
    assert convolution.bias is not None
    weight = convolution.weight.permute(0, 2, 3, 1).flatten(1)
    return torch.addmm(convolution.bias.repeat(4), cells, weight).view(4 * len(cells), -1)
