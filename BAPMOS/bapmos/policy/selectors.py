"""Rules that pick one of the three arms from the rewards so far."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bapmos.metrics.surface import Score
from bapmos.policy.base import BanditSettings
from bapmos.policy.rewards import composite_reward, distance_reward
from bapmos.prompts.arms import Arm


class Selector(ABC):
    """Warm-up, then minimum pulls, then the rule's best score.

    Unless a rule says otherwise, it keeps every reward, and a block counts even without one.
    """

    def __init__(self, settings: BanditSettings, seed: int) -> None:
        self.settings = settings
        self.rng = np.random.default_rng(seed)
        self.pulls = np.zeros(len(Arm), int)
        self.rewards: list[list[float]] = [[] for _ in Arm]

    def select(self) -> Arm:
        """The arm for the next block."""
        total = int(self.pulls.sum())
        if total < self.settings.warmup_blocks:
            return Arm(total % len(Arm))
        # An arm that was never pulled scores infinity, whatever the minimum.
        candidates = self.pulls < max(self.settings.min_pulls, 1)
        if not candidates.any():
            scores = self.scores()
            candidates = scores == scores.max()
        return Arm(self.rng.choice(np.flatnonzero(candidates)))

    @abstractmethod
    def scores(self) -> np.ndarray:
        """How much the rule wants each arm now. Every arm has been pulled."""

    def reward(self, scores: Sequence[Score]) -> float | None:
        """What one organ's probe `scores` are worth."""
        return distance_reward(scores, self.settings.tau)

    def commit(self, arm: Arm, reward: float | None) -> None:
        """Record a finished block."""
        self.pulls[arm] += 1
        if reward is not None:
            self.rewards[arm].append(reward)

    def values(self) -> np.ndarray:
        """Each arm's mean reward, or 0."""
        return np.array([np.mean(rewards) if rewards else 0.0 for rewards in self.rewards])

    def best(self) -> Arm:
        """The first arm with the best mean. Rewards may be negative, so untried arms are out."""
        tried = [bool(rewards) for rewards in self.rewards]
        return Arm(int(np.where(tried, self.values(), -np.inf).argmax()))

    def state(self) -> dict[str, Any]:
        """Counts, rewards and random state, as JSON values."""
        return {
            "pulls": self.pulls.tolist(),
            "rewards": [list(rewards) for rewards in self.rewards],
            "rng": self.rng.bit_generator.state,
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        """Take over what `state` returned."""
        self.pulls = np.array(state["pulls"])
        self.rewards = [list(rewards) for rewards in state["rewards"]]
        self.rng.bit_generator.state = state["rng"]


class UcbTuned(Selector):
    """Mean and variance over each arm's last rewards; lifetime counts of committed rewards."""

    def scores(self) -> np.ndarray:
        variance = np.array([np.var(r, ddof=1) if len(r) > 1 else 0.0 for r in self.rewards])
        ratio = np.log(self.pulls.sum()) / self.pulls
        return self.values() + np.sqrt(np.minimum(0.25, variance + np.sqrt(2 * ratio)) * ratio)

    def reward(self, scores: Sequence[Score]) -> float | None:
        return composite_reward(scores, self.settings.tau)

    def commit(self, arm: Arm, reward: float | None) -> None:
        if reward is not None:
            super().commit(arm, reward)
            del self.rewards[arm][: -self.settings.window]


class Ucb1(Selector):
    """The mean, plus a bonus that ignores the variance."""

    def scores(self) -> np.ndarray:
        return self.values() + 2 * np.sqrt(np.log(self.pulls.sum()) / self.pulls)


class EpsilonGreedy(Selector):
    """The best mean, or now and then any arm. The chance of that decays to 0.05."""

    start = 0.1
    decay = 0.995

    def scores(self) -> np.ndarray:
        since_warmup = self.pulls.sum() - self.settings.warmup_blocks
        exploring = self.rng.random() < max(0.05, self.start * self.decay**since_warmup)
        return np.zeros(len(Arm)) if exploring else self.values()


class EpsilonDecay(EpsilonGreedy):
    """Explores more at first, and reaches the floor after 1000 blocks."""

    start = 0.3
    decay = (1 / 6) ** (1 / 1000)
