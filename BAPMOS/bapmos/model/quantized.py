"""Linear layers in 8-bit integers, which x86 processors multiply at least twice as fast."""

import platform
from functools import cache

import torch
from torch import Tensor, nn

from bapmos.errors import out_of_memory

# Processors without VNNI add pairs of products in 16 bits, which full 8-bit weights overflow.
_WEIGHT_LEVELS = 63


class Int8Linear(nn.Module):
    """`linear` with weights rounded for each output, and inputs for each token.

    A few of SAM's channels are far larger than the rest and would take the whole range. So each
    channel is first centred, and part of its spread is moved into the weights, going by
    `sample`, a typical input [N, C].
    """

    def __init__(self, linear: nn.Linear, sample: Tensor) -> None:
        super().__init__()
        mean = sample.mean(0)
        strength = linear.weight.square().sum(0).sqrt().clamp_min(1e-6)
        spread = (sample.std(0).clamp_min(1e-3) / strength).sqrt()
        self.gain, self.offset = 1 / spread, -mean / spread
        weight = linear.weight * spread
        self.steps = weight.abs().amax(1).clamp_min(1e-12) / _WEIGHT_LEVELS
        levels = weight.div_(self.steps[:, None]).round_()
        self.packed = torch.ops.onednn.qlinear_prepack(levels.to(torch.int8), None)
        self.zero_points = torch.zeros(len(levels), dtype=torch.long)
        self.corrections = torch.stack([levels.sum(1) * self.steps, linear(mean)])

    def forward(self, tokens: Tensor) -> Tensor:
        """[N, C] to [N, outputs]."""
        tokens = torch.addcmul(self.offset, tokens, self.gain)
        low = tokens.amin(1, keepdim=True)
        step = (tokens.amax(1, keepdim=True) - low).clamp_min(1e-12) / 255
        levels = tokens.sub_(low - step / 2).div_(step).to(torch.uint8)
        product = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 0, self.packed, self.steps, self.zero_points,
            None, 1.0, 0, torch.float32, "none", [], "",
        )  # fmt: skip
        return product.mul_(step).addmm_(
            torch.cat([low, torch.ones_like(low)], 1), self.corrections
        )


@cache
def int8_works() -> bool:
    """Whether this processor and this torch have the integer kernels, and they are right."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return False
    generator = torch.Generator().manual_seed(0)
    tokens = torch.randn(32, 64, generator=generator)
    linear = nn.utils.skip_init(nn.Linear, 64, 64, bias=False).requires_grad_(False)
    linear.weight.normal_(generator=generator)
    try:
        error = Int8Linear(linear, tokens)(tokens) - linear(tokens)
    except (AttributeError, RuntimeError) as failure:
        if out_of_memory(failure):
            raise
        return False
    return bool(error.norm() < 0.05 * linear(tokens).norm())
