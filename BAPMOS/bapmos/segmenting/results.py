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
