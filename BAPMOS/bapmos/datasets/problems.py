"""What is wrong with a dataset."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    """A cause and its remedy, about one `case` or the whole dataset.

    A case that is `left_out` is not among the dataset's cases. Messages name the site's files.
    """

    message: str
    case: str | None = None
    left_out: bool = False

    def __str__(self) -> str:
        if self.case is None:
            return self.message
        return f"{self.case}{' (left out)' if self.left_out else ''}: {self.message}"


def some(names: Sequence[str]) -> str:
    """The first few of `names`, for a message."""
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if names[5:] else "")
