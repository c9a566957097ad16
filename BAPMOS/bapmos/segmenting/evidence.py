"""What is known about an organ on a slice, and how it is weighed into a contour."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from bapmos.geometry.field import Field, Rect, Window, centres
from bapmos.geometry.masks import largest
from bapmos.model.card import Blend, Weights
from bapmos.model.closeup import surroundings
from bapmos.prompts.geometry import SlicePrompt
from bapmos.segmenting.rough import Rough

DECODER_ONLY = Blend({"decoder": 1.0}, {"decoder": 1.0}, {"decoder": 1.0})
STOCK_BLEND = Blend({}, {}, {"decoder": 1.0, "ellipse": 1.0})
_SATURATION = 4.0
OUTSIDE = -_SATURATION
"""The logit of a place where the contour may not lie."""
# A contour may pass its box by this share of the box's extent, since boxes are drawn in haste.
_SLACK = 0.12
# An edge that cuts this far into what the locator found is no slip, and is obeyed to the pixel.
_DELIBERATE = (0.15, 0.25)
# Between these overlaps of the two boxes, the locator goes from ignored to heeded.
_AGREEMENT = (0.25, 0.5)


@dataclass(frozen=True, eq=False)
class Request:
    """One organ on one slice, to be contoured within about `box` from `prompt`.

    `rough` is the locator's answer on this slice.
    `guided` runs from 0, for a box that the locator made, to 1 for the user's. The contour
    never passes a `firm` box.
    """

    organ: str
    index: int
    prompt: SlicePrompt
    box: Rect
    rough: Rough | None = None
    guided: float = 1.0
    firm: bool = False

    @property
    def kind(self) -> str:
        """Whose box it mostly is: "drawn" by the user, or "suggested" by the locator."""
        return "drawn" if self.guided > 0.5 else "suggested"

    @property
    def region(self) -> Rect:
        """Where the contour may lie."""
        if self.firm:
            return self.box
        if self.guided < 1:
            return self.box.grown(2.5 * _SLACK, 1)
        outward = np.tile(self.box.size, 2) * (-1, -1, 1, 1)
        cut = (self.rough.box.edges - self.box.edges) / outward if self.rough else np.zeros(4)
        return Rect(*(self.box.edges + outward * np.interp(cut, _DELIBERATE, (_SLACK, 0))).tolist())

    @property
    def agreement(self) -> float:
        """How far the locator is heeded: not at all where the user's box is elsewhere."""
        if self.rough is None:
            return 0.0
        return float(np.interp(self.box.overlap(self.rough.box), _AGREEMENT, (0, 1)))

    def weights(self, blend: Blend) -> Weights:
        """The blend's weights for this request."""
        heeded = self.agreement
        shares = (
            (blend.suggested, heeded * (1 - self.guided)),
            (blend.drawn, heeded * self.guided),
            (blend.alone, 1 - heeded),
        )
        weights: dict[str, float] = {}
        for part, share in shares:
            for name, weight in part.items() if share else ():
                weights[name] = weights.get(name, 0) + share * weight
        return weights


def features(
    request: Request, decoded: Field, window: Window, names: Iterable[str]
) -> dict[str, np.ndarray]:
    """The named kinds of evidence in `window`: positive inside the organ, and bounded."""
    rows, columns = centres(window)
    (row, column), (height, width) = request.box.centre.tolist(), request.box.size.tolist()
    down, across = np.abs(rows[:, None] - row) / height * 2, np.abs(columns - column) / width * 2

    def located(fitted: bool) -> np.ndarray:
        assert request.rough is not None
        rough = request.rough.moved(request.box) if fitted else request.rough
        return rough.field.at(rows, columns)

    kinds = {
        "decoder": lambda: decoded.at(rows, columns),
        "locator": lambda: located(fitted=False),
        "shape": lambda: located(fitted=True),
        "ellipse": lambda: 12 * (1 - np.sqrt(down**2 + across**2)),
        "box": lambda: 24 * (1 - np.maximum(down, across)),
        "bias": lambda: np.ones((len(rows), len(columns)), np.float32),
    }
    return {name: bounded(kinds[name]()) for name in names}


def bounded(logits: np.ndarray) -> np.ndarray:
    """Logits that level off, so that no one source can outvote all others."""
    return _SATURATION * np.tanh(logits / _SATURATION)


def view_around(request: Request, window: Window, logits: np.ndarray) -> Rect:
    """What a close-up shows of the contour that `logits` have in `window`, or else of the box."""
    if not (inside := logits > 0).any():
        return surroundings(request.box)
    corner = np.tile([window[0].start, window[1].start], 2)
    return surroundings(Rect(*(Rect.around(largest(inside)).edges + corner).tolist()))


def blended(request: Request, decoded: Field, window: Window, blend: Blend) -> np.ndarray:
    """The organ's logits in `window`."""
    weights = request.weights(blend)
    found = features(request, decoded, window, weights)
    return np.sum([np.float32(weight) * found[name] for name, weight in weights.items()], 0)
