"""The one interface between the trainer and every way of choosing prompts."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bapmos.errors import BapmosError
from bapmos.metrics.surface import Score
from bapmos.prompts.arms import Arm


@dataclass(frozen=True)
class BanditSettings:
    """A bandit's constants. The defaults are those published for UCB-Tuned.

    `tau` caps the MSD in a reward, in the scores' unit. `window` is how many of its own rewards
    an arm of UCB-Tuned keeps. Arms stay fixed for `block_steps` optimiser steps, and are then
    scored on `probe_slices` slices. The first `warmup_blocks`, counted over all arms, take the
    arms in turn; after that any arm with fewer than `min_pulls` goes first.
    """

    tau: float = 26.0
    window: int = 50
    block_steps: int = 70
    warmup_blocks: int = 30
    min_pulls: int = 5
    probe_slices: int = 20

    def __post_init__(self) -> None:
        for name in ("tau", "window", "block_steps", "probe_slices"):
            if not 0 < getattr(self, name) < np.inf:
                raise BapmosError(f"The bandit's {name} is out of range. Use a number above 0.")
        if min(self.warmup_blocks, self.min_pulls) < 0:
            raise BapmosError("The bandit's warmup_blocks or min_pulls is negative. Use 0 or more.")


@dataclass(frozen=True)
class Block:
    """A finished block: each organ's arm, and its reward, or None if the probe gave none."""

    arms: tuple[Arm, ...]
    rewards: tuple[float | None, ...]


class Policy(ABC):
    """Chooses one arm for each organ. With no `block_steps`, it needs no probes."""

    block_steps: int | None = None
    probe_slices: int = 0

    def __init__(self, name: str, organ_count: int) -> None:
        self.name = name
        self.organ_count = organ_count
        self.history: list[Block] = []

    @abstractmethod
    def arms(self, rng: np.random.Generator) -> tuple[Arm, ...]:
        """The arms for the next training slice."""

    def finish_block(self, scores: Sequence[Sequence[Score]]) -> None:
        """Reward the open block's arms with each organ's probe `scores`, and open the next."""
        raise TypeError(f"The policy {self.name} has no blocks.")

    def validation_arms(self, rng: np.random.Generator) -> tuple[Arm, ...]:
        """The arms for a validation slice."""
        return self.preferred()

    @abstractmethod
    def preferred(self) -> tuple[Arm, ...]:
        """The arms for testing and for use."""

    @abstractmethod
    def values(self) -> np.ndarray:
        """[organ, arm]: a bandit's mean rewards, 0 where it has none, or a schedule's shares."""

    @abstractmethod
    def pulls(self) -> np.ndarray:
        """[organ, arm]: a bandit's count of blocks, or a schedule's count of training slices."""

    @property
    def warming_up(self) -> bool:
        """Whether the arms are still being taken in turn."""
        return False

    def state(self) -> dict[str, Any]:
        """Everything that has changed since construction, as JSON values."""
        return {"name": self.name, "organ_count": self.organ_count}

    def restore(self, state: Mapping[str, Any]) -> None:
        """Continue exactly where the policy that gave `state` was."""
        if (state["name"], state["organ_count"]) != (self.name, self.organ_count):
            raise BapmosError(
                f"The saved run used the policy {state['name']} on {state['organ_count']} organs, "
                f"not {self.name} on {self.organ_count}. Use the same ones, or start a new run."
            )
