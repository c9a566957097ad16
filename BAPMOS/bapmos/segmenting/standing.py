"""A slice's contour as it stands, ready for the agent."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bapmos.geometry.field import Field, Rect
from bapmos.prompts.geometry import Click
from bapmos.segmenting.corrections import honours
from bapmos.segmenting.guidance import Step
from bapmos.segmenting.outlook import outlook_for
from bapmos.segmenting.scan import Scan
from bapmos.segmenting.slices import contour_slices, draw


@dataclass(frozen=True, eq=False)
class Standing:
    """An organ's `mask` on a canonical slice, the `clicks` in force, and the agent's `belief`."""

    organ: str
    index: int
    mask: np.ndarray
    clicks: Sequence[Click]
    belief: Field


def standing(scan: Scan, organ: str, index: int, steps: Sequence[Step]) -> Standing | None:
    """After the slice's `steps`, or as suggested if there are none. None if there is no contour."""
    if steps:
        (mask,) = contour_slices(scan, {(organ, index): steps}).values()
    elif rough := scan.rough(organ, index):
        (mask,) = draw(scan, [scan.suggested(organ, index, rough)])
    else:
        return None
    if not mask.any():
        return None
    box = next((step for step in reversed(steps) if isinstance(step, Rect)), None)
    clicks = [step for step in steps if isinstance(step, Click) and honours(mask, step)]
    return Standing(organ, index, mask, clicks, outlook_for(scan, organ, index, mask, box))
