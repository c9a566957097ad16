"""The published setting: stock SAM on a whole slice, told nothing but positive clicks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy import special
from torch import Tensor, nn

from bapmos.agent.state import CELLS, GRID, State, binary_entropy, by_cell, lattice
from bapmos.geometry.field import Field, Rect, centres
from bapmos.model.decoder import Decoder, Query
from bapmos.model.frame import Frame
from bapmos.prompts.geometry import Click, SlicePrompt
from bapmos.training.loop import seeded

EXTRAS = 4
_BALD_PASSES, _BALD_DROPOUT = 30, 0.1
_READER_BATCH = 16


@dataclass(frozen=True, eq=False)
class Sight:
    """A slice's embedding, and the `likelihood` of the target that is read off it for each cell."""

    frame: Frame
    embedding: Tensor
    likelihood: np.ndarray


class Clicks:
    """SAM's answer to the clicks so far. It knows nothing of the truth."""

    def __init__(self, decoder: Decoder, sight: Sight) -> None:
        self._decoder, self._sight = decoder, sight
        self.window = Rect(0, 0, *sight.frame.shape)
        self._clicks: list[Click] = []
        self._cells: list[int] = []
        self._answer()

    def state(self) -> State:
        """What a selector sees."""
        likelihood, places = self._sight.likelihood, np.divmod(np.arange(CELLS), GRID)
        apart = np.full(CELLS, float(GRID))
        for cell in self._cells:
            apart = np.minimum(apart, np.hypot(*np.subtract(places, np.c_[[*divmod(cell, GRID)]])))
        uncovered = likelihood * (1 - by_cell(self.probability).mean(1))
        relative = likelihood / max(likelihood[apart > 0].max(), 1e-6)
        extras = np.column_stack([likelihood, relative.clip(max=1), uncovered, 1 / (1 + apart)])
        return State(self.probability, len(self._clicks), extras, apart > 0, likelihood)

    def add(self, cell: int, within: Sequence[float] = (0.5, 0.5)) -> None:
        """Click on a cell, at its centre unless `within` says where."""
        row, column = np.add(divmod(cell, GRID), within) / GRID * self.window.size
        self._clicks.append(Click(int(row), int(column)))
        self._cells.append(cell)
        self._answer()

    def mask(self) -> np.ndarray:
        """The answer on the slice's own pixels."""
        return self._field.at(*centres(self.window.window(self._sight.frame.shape))) > 0

    def disagreement(self, rng: np.random.Generator) -> np.ndarray:
        """BALD: each cell's summed mutual information, under dropout on the embedding."""
        embedding = self._sight.embedding
        kept = rng.random((_BALD_PASSES, *embedding.shape), np.float32) > _BALD_DROPOUT
        dropped = embedding * torch.from_numpy(kept).to(embedding) / (1 - _BALD_DROPOUT)
        passes = np.array([self._sampled(field) for field in self._decode(list(dropped))])
        return by_cell(binary_entropy(passes.mean(0)) - binary_entropy(passes).mean(0)).sum(1)

    def _answer(self) -> None:
        (self._field,) = self._decode([self._sight.embedding])
        self.probability = self._sampled(self._field)

    def _decode(self, embeddings: Sequence[Tensor]) -> list[Field]:
        query = Query(SlicePrompt(None, tuple(self._clicks)), None, self._sight.frame.square)
        return self._decoder.predict(embeddings, [query] * len(embeddings))

    def _sampled(self, field: Field) -> np.ndarray:
        return special.expit(field.at(*lattice(self.window)))


@dataclass(frozen=True, eq=False)
class Rewarded:
    """An episode in training: the reward is 100 times the gain in Dice against the map `truth`."""

    clicks: Clicks
    truth: np.ndarray

    def state(self) -> State:
        """What the agent sees."""
        return self.clicks.state()

    def click(self, cell: int) -> float:
        """Click, even if it is wrong, and return the reward."""
        before = self._dice()
        self.clicks.add(cell)
        return 100 * (self._dice() - before)

    def _dice(self) -> float:
        found = self.clicks.probability > 0.5
        return 2 * (found & self.truth).sum() / max(found.sum() + self.truth.sum(), 1)


def cell_means(embedding: Tensor, frame: Frame) -> Tensor:
    """An embedding averaged over each cell of the slice: [256, GRID, GRID]."""
    rows, columns = (max(1, round(n * len(embedding) / frame.input_size)) for n in frame.content)
    return F.adaptive_avg_pool2d(embedding[:rows, :columns].permute(2, 0, 1), GRID)


def fit_reader(cells: Tensor, fractions: Tensor, steps: int, seed: int) -> nn.Module:
    """A small network from `cell_means` [N, 256, GRID, GRID] to the logit of each cell's fraction.

    Rewards alone are too few to teach the Q-network what a target looks like.
    """
    with seeded(seed):
        reader = nn.Sequential(
            *(nn.BatchNorm2d(256), nn.Dropout(0.4), nn.Conv2d(256, 32, 1), nn.ReLU()),
            *(nn.Conv2d(32, 32, 3, padding=1), nn.ReLU()),
            *(nn.Conv2d(32, 32, 3, padding=2, dilation=2), nn.ReLU(), nn.Conv2d(32, 1, 1)),
        ).to(cells.device)
        optimizer = torch.optim.AdamW(reader.parameters(), 2e-3, weight_decay=0.1)
        for step in range(steps):
            chosen, flip = torch.randint(len(cells), (_READER_BATCH,)), [-1] * (step % 2)
            logits = reader(cells[chosen].flip(flip))[:, 0]
            F.binary_cross_entropy_with_logits(logits, fractions[chosen].flip(flip)).backward()
            optimizer.step()
            optimizer.zero_grad()
    return reader.eval().requires_grad_(False)
