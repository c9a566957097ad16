"""Policies that hold their arms for a block of steps, and learn from a probe at its end."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bapmos.metrics.surface import Score
from bapmos.policy.base import BanditSettings, Block, Policy
from bapmos.policy.selectors import Selector
from bapmos.prompts.arms import Arm


class Bandit(Policy):
    """One selector for each organ, or a `shared` one that gets the organs' mean reward."""

    def __init__(
        self,
        name: str,
        organ_count: int,
        settings: BanditSettings,
        seed: int,
        rule: type[Selector],
        shared: bool = False,
    ) -> None:
        super().__init__(name, organ_count)
        self.block_steps = settings.block_steps
        self.probe_slices = settings.probe_slices
        self._warmup_blocks = settings.warmup_blocks
        self._organs_each = organ_count if shared else 1
        self._selectors = [rule(settings, seed + n) for n in range(1 if shared else organ_count)]
        self._open = [selector.select() for selector in self._selectors]

    def arms(self, rng: np.random.Generator) -> tuple[Arm, ...]:
        return self._by_organ(self._open)

    def finish_block(self, scores: Sequence[Sequence[Score]]) -> None:
        pairs = zip(self._by_organ(self._selectors), scores, strict=True)
        rewards = [selector.reward(organ_scores) for selector, organ_scores in pairs]
        self.history.append(Block(self._by_organ(self._open), tuple(rewards)))
        for n, selector in enumerate(self._selectors):
            earned = [reward for reward in rewards[n : n + self._organs_each] if reward is not None]
            selector.commit(self._open[n], sum(earned) / len(earned) if earned else None)
        self._open = [selector.select() for selector in self._selectors]

    def preferred(self) -> tuple[Arm, ...]:
        return self._by_organ([selector.best() for selector in self._selectors])

    def values(self) -> np.ndarray:
        return np.array(self._by_organ([selector.values() for selector in self._selectors]))

    def pulls(self) -> np.ndarray:
        return np.array(self._by_organ([selector.pulls for selector in self._selectors]))

    @property
    def warming_up(self) -> bool:
        # Counting blocks, not rewards, keeps an organ that the probe lacks from holding this up.
        return len(self.history) < self._warmup_blocks

    def state(self) -> dict[str, Any]:
        return super().state() | {
            "open": [int(arm) for arm in self._open],
            "selectors": [selector.state() for selector in self._selectors],
            "history": [
                {"arms": [int(arm) for arm in block.arms], "rewards": list(block.rewards)}
                for block in self.history
            ],
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        self._open = [Arm(arm) for arm in state["open"]]
        for selector, saved in zip(self._selectors, state["selectors"], strict=True):
            selector.restore(saved)
        self.history = [
            Block(tuple(map(Arm, block["arms"])), tuple(block["rewards"]))
            for block in state["history"]
        ]

    def _by_organ(self, by_selector: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(by_selector) * self._organs_each
