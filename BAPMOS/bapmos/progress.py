"""How long jobs report on themselves."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Progress:
    """`done` of `total` units of `stage`. `details` holds JSON values, such as a loss."""

    stage: str
    done: int
    total: int
    seconds_left: float | None = None
    details: Mapping[str, Any] = field(default_factory=dict)


Reporter = Callable[[Progress], None]
"""Called often during a job. An exception raised in it cancels the job."""


def ignore(_progress: Progress) -> None:
    """The reporter of callers who do not watch."""
