"""The kinds of prompt that a policy chooses among."""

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
