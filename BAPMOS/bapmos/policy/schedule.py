"""Policies that draw arms in a fixed ratio."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bapmos.policy.base import Policy
from bapmos.prompts.arms import Arm


class Schedule(Policy):
    """One draw for each slice, shared by all organs. It prefers the first heaviest arm."""

    def __init__(self, name: str, organ_count: int, weights: Sequence[float]) -> None:
        super().__init__(name, organ_count)
        self._shares = np.array(weights) / sum(weights)
        self._pulls = np.zeros(len(Arm), int)

    def arms(self, rng: np.random.Generator) -> tuple[Arm, ...]:
        arms = self.validation_arms(rng)
        self._pulls[arms[0]] += 1
        return arms

    def validation_arms(self, rng: np.random.Generator) -> tuple[Arm, ...]:
        return (Arm(rng.choice(len(Arm), p=self._shares)),) * self.organ_count

    def preferred(self) -> tuple[Arm, ...]:
        return (Arm(int(self._shares.argmax())),) * self.organ_count

    def values(self) -> np.ndarray:
        return np.tile(self._shares, (self.organ_count, 1))

    def pulls(self) -> np.ndarray:
        return np.tile(self._pulls, (self.organ_count, 1))

    def state(self) -> dict[str, Any]:
        return super().state() | {"pulls": self._pulls.tolist()}

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        self._pulls = np.array(state["pulls"])
