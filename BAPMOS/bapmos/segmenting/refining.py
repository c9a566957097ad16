"""The agent's own clicks on a contour."""

from collections.abc import Sequence

import numpy as np

from bapmos.agent.state import MOST_CLICKS
from bapmos.geometry.field import Field
from bapmos.prompts.geometry import Click
from bapmos.segmenting.advice import advise
from bapmos.segmenting.corrections import apply_click, honours
from bapmos.segmenting.scan import Scan

# The agent has an opinion on the whole contour, so its click reaches a whole radius along it.
_REACH = 1.0


def refined(
    scan: Scan, belief: Field, mask: np.ndarray, earlier: Sequence[Click] = ()
) -> tuple[np.ndarray, list[Click]]:
    """The mask once the agent sees no more to gain, and its clicks. It undoes no `earlier` one."""
    clicks, sampling = list(earlier), scan.steps[1:]
    while mask.any() and len(clicks) < len(earlier) + MOST_CLICKS:
        advice = advise(scan.model, belief, mask, clicks, sampling, assisted=False)
        if advice is None or not advice[1]:
            break
        clicks.append(advice[0])
        mask = with_own_click(mask, belief, clicks, sampling)
    return mask, clicks[len(earlier) :]


def with_own_click(
    mask: np.ndarray, belief: Field, clicks: Sequence[Click], sampling: tuple[float, float]
) -> np.ndarray:
    """The mask after the last of `clicks`. The stretch that it moves follows the `belief`."""
    if honours(mask, clicks[-1]):
        return mask
    moved = apply_click(mask, clicks[-1], belief, clicks, sampling, _REACH)
    return moved if moved.any() and all(honours(moved, click) for click in clicks) else mask
