"""The Q-network: what a click on each cell is worth."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from bapmos.agent.state import BINS, CELLS, MAP_FEATURES, State

SITE_EXTRAS = 7
"""How many features a site model's agent has for a cell, beside those of the map."""


class QNetwork(nn.Module):
    """A value from the state and the action's cell, gated by the cell's KL histograms.

    `bank` holds the true class fractions of cells from training patients.
    """

    bank: Tensor

    def __init__(self, extras: int) -> None:
        super().__init__()
        features = MAP_FEATURES + extras
        self.cell = _layers(features, 256, 128, 1)
        self.whole = _layers(CELLS, 128)
        self.action = _layers(features, 512, 256, 128)
        self.value = nn.Sequential(nn.BatchNorm1d(256), nn.Linear(256, 1))
        self.gate = _layers(2 * BINS, 1)
        self.register_buffer("bank", torch.zeros(CELLS))
        self.eval()

    def forward(self, cells: Tensor, actions: Tensor, divergences: Tensor) -> Tensor:
        """[B, A], from `cells` [B, CELLS, F], `actions` [B, A, F] and their `divergences`."""
        batch, count, _ = actions.shape
        state = self.whole(self.cell(cells.flatten(0, 1)).view(batch, CELLS))
        joined = torch.cat(
            [state.repeat_interleave(count, 0), self.action(actions.flatten(0, 1))], 1
        )
        gate = self.gate(divergences.flatten(0, 1)).sigmoid()
        return (gate.float() * self.value(joined).float()).view(batch, count)

    def encode(self, state: State) -> tuple[Tensor, Tensor]:
        """A state's features and divergences, rounded as the replay keeps them."""
        arrays = state.features(), state.divergences(self.bank.cpu().numpy())
        features, divergences = (torch.from_numpy(a).to(self.bank.device).half() for a in arrays)
        return features, divergences

    @torch.inference_mode()
    def values(self, features: Tensor, divergences: Tensor, allowed: np.ndarray) -> np.ndarray:
        """Each cell's value; minus infinity where it is not allowed."""
        cells, chosen = features.float()[None], np.flatnonzero(allowed)
        values = np.full(CELLS, -np.inf, np.float32)
        values[chosen] = self(cells, cells[:, chosen], divergences[None, chosen].float())[0].cpu()
        return values


def _layers(*widths: int) -> nn.Sequential:
    """Each layer is batch normalisation, ReLU, then linear.

    The first has no ReLU, which would hide the lower half of every feature.
    """
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        rectifier = nn.ReLU(inplace=True) if layers else nn.Identity()
        layers += [nn.BatchNorm1d(inputs), rectifier, nn.Linear(inputs, outputs)]
    return nn.Sequential(*layers)
