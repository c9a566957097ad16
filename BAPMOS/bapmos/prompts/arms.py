"""The kinds of prompt that a policy chooses among."""

from dataclasses import dataclass
from enum import IntEnum


class Arm(IntEnum):
    """In the published order, which breaks ties."""

    BOX = 0
    POINT = 1
    BOTH = 2

    @property
    def label(self) -> str:
        """The arm's name in files, messages and tables."""
        return self.name.lower()


@dataclass(frozen=True)
class Preference:
    """The arm that an organ's policy prefers, and each arm's mean reward (None if untried)."""

    arm: Arm
    scores: tuple[float | None, ...]
