"""The agent's own opinion of where an organ's edge runs on a slice."""

import numpy as np

from bapmos.agent.state import lattice, sampled
from bapmos.geometry.field import Field, Rect, Window
from bapmos.segmenting.evidence import OUTSIDE, Request, bounded, view_around
from bapmos.segmenting.scan import Scan

WITHOUT_AGENT = {"model": 1.0}


def opinions(
    scan: Scan, request: Request, window: Window, logits: np.ndarray
) -> tuple[Rect, dict[str, np.ndarray]]:
    """The view around a request's contour, and maps of logits over it, by their source.

    `logits` are the model's own in `window`. Any close-up locator adds its own.
    """
    extent = Rect.covering(window)
    view, allowed = view_around(request, window, logits), np.zeros(scan.frame.shape, bool)
    allowed[window] = True
    places, within = lattice(view), sampled(allowed, view)
    found = {"model": np.where(within, Field(logits, extent).at(*places), OUTSIDE)}
    if close := scan.closeup(request.organ, request.index, view):
        found["closeup"] = np.where(within, bounded(close.at(*places)), OUTSIDE)
        found["bias"] = np.ones_like(found["model"])
    return view, found


def outlook(scan: Scan, request: Request, window: Window, logits: np.ndarray) -> Field:
    """The agent's belief: its `opinions`, weighed."""
    view, found = opinions(scan, request, window, logits)
    spec = scan.model.card.agent if scan.model.card and "closeup" in found else None
    weights = spec.weights[request.kind] if spec else WITHOUT_AGENT
    return Field(np.sum([np.float32(w) * found[name] for name, w in weights.items()], 0), view)


def outlook_for(scan: Scan, organ: str, index: int, mask: np.ndarray, box: Rect | None) -> Field:
    """The belief about any `mask`: from the user's `box` or the locator, if that is about it."""
    around, rough = Rect.around(mask), scan.rough(organ, index)
    if not (box and box.overlap(around) > 0.5):
        box = None if rough and rough.box.overlap(around) > 0.5 else around
    if (kept := scan.outlooks.get((organ, index))) is None or kept[0] != box:
        if box is None:
            assert rough is not None
            request = scan.suggested(organ, index, rough)
        else:
            request = scan.drawn(organ, index, box)
        kept = box, outlook(scan, request, *scan.logits([request])[0])
        scan.outlooks[organ, index] = kept
    return kept[1]
