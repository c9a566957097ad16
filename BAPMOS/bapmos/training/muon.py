"""The Muon optimiser for convolutions, in fp32.

torch's own takes only matrices and computes in bf16, which most CPUs emulate very slowly.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

# The quintic Newton-Schulz iteration of Jordan et al. (2024).
_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 4
_MOMENTUM = 0.9


class Muon(torch.optim.Optimizer):
    """Momentum, with each update made orthogonal. Small networks need far fewer steps with it."""

    def __init__(self, weights: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Update every weight from its gradient."""
        for group in self.param_groups:
            for weight in group["params"]:
                gradient = weight.grad.reshape(len(weight), -1)
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(gradient))
                momentum.lerp_(gradient, 1 - _MOMENTUM)
                update = _orthogonal(gradient.lerp(momentum, _MOMENTUM))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update.reshape(weight.shape), alpha=group["lr"])


def _orthogonal(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    a, b, c = _COEFFICIENTS
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
