"""What a session answers with, in voxel indices of the image as it is stored."""

from dataclasses import dataclass

from bapmos.prompts.arms import Preference
from bapmos.prompts.drawn import Box, Contour, Point


@dataclass(frozen=True)
class Suggestion:
    """An organ's preferred prompt on one slice, placed by the locator, and its contour."""

    preference: Preference
    prompts: tuple[Box | Point, ...]
    contour: Contour


@dataclass(frozen=True)
class NextClick:
    """Where the agent would click, with the sign that it believes.

    It is not `worthwhile` once the agent sees nothing more to gain on the slice.
    """

    point: Point
    worthwhile: bool


@dataclass(frozen=True)
class Refinement:
    """The agent's own clicks on a slice, in order, and the contour after them."""

    points: tuple[Point, ...]
    contour: Contour
