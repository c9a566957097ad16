"""Double DQN, on any episodes of clicks."""

import copy
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from bapmos.agent.network import QNetwork
from bapmos.agent.state import State

_REPLAY, _BATCH = 3200, 32
# The next state's best action is sought among those that looked best when the agent was there.
_POOL = 12


class Episode(Protocol):
    """One target on one slice."""

    def state(self) -> State:
        """What can be seen without the truth."""

    def click(self, cell: int) -> float:
        """Click on a cell, and return the reward."""


@dataclass(frozen=True)
class Recipe:
    """`episodes` of `clicks` each, and an update after every `clicks_per_update`.

    `optimizer` is SGD as published, or Adam.
    """

    episodes: int
    clicks: int
    gamma: float = 0.9
    clicks_per_update: int = 2
    target_updates: int = 100
    optimizer: str = "sgd"


@dataclass(frozen=True, eq=False)
class _Visit:
    """A state as the replay keeps it. `options` are the cell that was clicked, then the pool."""

    features: Tensor
    options: Tensor
    divergences: Tensor


class Learner:
    """Teaches `network`, one episode at a time."""

    def __init__(self, network: QNetwork, recipe: Recipe, bf16: bool, seed: int) -> None:
        self._network, self._target = network, copy.deepcopy(network)
        self._recipe, self._bf16 = recipe, bf16
        self._rng = np.random.default_rng(seed)
        self._replay: deque[tuple[_Visit, float, _Visit | None]] = deque(maxlen=_REPLAY)
        self._clicks = self._updates = 0
        makers: dict[str, Callable[..., torch.optim.Optimizer]] = {
            "sgd": lambda weights: torch.optim.SGD(weights, 1e-4, 0.95, weight_decay=1e-3),
            "adam": lambda weights: torch.optim.AdamW(
                weights, 1e-3, weight_decay=0.1, fused=torch.__version__ >= "2.4"
            ),
        }
        self._optimizer = makers[recipe.optimizer](network.parameters())

    def play(self, episode: Episode) -> None:
        """Play an episode, and learn from the replay."""
        visits, rewards = [], []
        for _ in range(self._recipe.clicks):
            state = episode.state()
            if not state.allowed.any():
                break
            features, divergences = self._network.encode(state)
            ranked = np.argsort(-self._network.values(features, divergences, state.allowed))
            pool = np.resize(ranked[: min(_POOL, state.allowed.sum())], _POOL)
            cell = self._explored(state) if self._rng.random() < self._epsilon else int(pool[0])
            options = torch.tensor([cell, *pool], device=features.device)
            visits.append(_Visit(features, options, divergences[options]))
            rewards.append(float(episode.click(cell)))
        self._replay.extend(zip(visits, rewards, [*visits[1:], None], strict=False))
        for _ in visits:
            self._clicks += 1
            if len(self._replay) >= _BATCH and self._clicks % self._recipe.clicks_per_update == 0:
                self._update()

    @property
    def _progress(self) -> float:
        return self._clicks / (self._recipe.episodes * self._recipe.clicks)

    @property
    def _epsilon(self) -> float:
        return 0.05 + 0.85 * math.exp(-5 * self._progress)

    def _explored(self, state: State) -> int:
        """Any open cell, or as often a promising one: most cells are nowhere near the target."""
        weights = state.allowed.astype(float)
        if self._rng.random() < 0.5:
            weights *= np.maximum(state.promise, 0) + 1e-9
        return int(self._rng.choice(len(weights), p=weights / weights.sum()))

    def _update(self) -> None:
        batch = [self._replay[n] for n in self._rng.choice(len(self._replay), _BATCH, False)]
        network, rounding = self._network, torch.autocast("cpu", torch.bfloat16, self._bf16)
        targets = torch.tensor([reward for _, reward, _ in batch], device=network.bank.device)
        if going := [n for n, (_, _, after) in enumerate(batch) if after]:
            following = _inputs([after for _, _, after in batch if after], slice(1, None))
            with torch.no_grad(), rounding:
                best = network(*following).argmax(1, keepdim=True)
                future = self._target(*following).gather(1, best)[:, 0]
            targets[going] += self._recipe.gamma * future
        inputs = _inputs([visit for visit, _, _ in batch], slice(1))
        with rounding:
            values = network.train()(*inputs)
        network.eval()
        F.huber_loss(values[:, 0], targets).backward()
        if self._recipe.optimizer == "adam":
            for group in self._optimizer.param_groups:
                group["lr"] = self._optimizer.defaults["lr"] * max(1 - self._progress, 0.02)
        self._optimizer.step()
        self._optimizer.zero_grad()
        self._updates += 1
        if self._updates % self._recipe.target_updates == 0:
            self._target.load_state_dict(network.state_dict())


def _inputs(visits: list[_Visit], part: slice) -> tuple[Tensor, Tensor, Tensor]:
    cells = torch.stack([visit.features for visit in visits]).float()
    actions = torch.stack([visit.features[visit.options[part]] for visit in visits]).float()
    return cells, actions, torch.stack([visit.divergences[part] for visit in visits]).float()
