"""Episodes of clicks on a site model's contours, scored against a reference."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bapmos.agent.selectors import Selector, choose
from bapmos.agent.state import State
from bapmos.agent.stopping import Course
from bapmos.geometry.field import Field, Rect
from bapmos.geometry.masks import radius
from bapmos.metrics.surface import compare
from bapmos.prompts.geometry import Click
from bapmos.prompts.simulated import imprecise
from bapmos.segmenting.advice import prospect
from bapmos.segmenting.evidence import Request
from bapmos.segmenting.outlook import outlook
from bapmos.segmenting.refining import with_own_click
from bapmos.segmenting.scan import Scan
from bapmos.segmenting.slices import contour_slices, mask_from


@dataclass(frozen=True, eq=False)
class Start:
    """A first contour from a `request`, the agent's `belief` about it, and the `truth`."""

    scan: Scan
    request: Request
    mask: np.ndarray
    belief: Field
    truth: np.ndarray

    @classmethod
    def of(cls, scan: Scan, request: Request, truth: np.ndarray) -> "Start":
        """The model of `scan` must make no automatic clicks."""
        ((window, logits),) = scan.logits([request])
        mask = mask_from(scan, request, window, logits)
        return cls(scan, request, mask, outlook(scan, request, window, logits), truth)


def requests_for(
    scan: Scan, organ: str, index: int, truth: np.ndarray, rng: np.random.Generator
) -> Iterator[Request]:
    """How a user starts: with an imprecise box, or from the suggestion if it is about the organ."""
    box = Rect.around(truth)
    yield scan.drawn(organ, index, imprecise(box, rng))
    if (rough := scan.rough(organ, index)) and rough.box.overlap(box) > 0.3:
        yield scan.suggested(organ, index, rough)


class Clicking:
    """One episode. If `assisted`, a simulated user gives each click its true sign."""

    def __init__(self, start: Start, assisted: bool) -> None:
        self._start, self._assisted, self._mask = start, assisted, start.mask
        self._sampling = start.scan.grid.sampling_kji[1:]
        self._clicks: list[Click] = []
        self.dice, self.msd = self._score()

    def state(self) -> State:
        """What the agent sees, which holds nothing of the truth but the user's signs."""
        steps = self._start.scan.steps[1:]
        self._seen = prospect(self._start.belief, self._mask, self._clicks, steps, self._assisted)
        return self._seen.state

    def click(self, cell: int) -> float:
        """Click on a cell of the last state. The reward is the fall in MSD, in % of the radius."""
        start, click, before = self._start, self._seen.click(cell), self._mask
        if self._assisted:
            self._clicks.append(
                Click(click.row, click.column, bool(start.truth[click.row, click.column]))
            )
            place = start.request.organ, start.request.index
            self._mask = contour_slices(start.scan, {place: [before, *self._clicks]})[place]
        else:
            self._clicks.append(click)
            self._mask = with_own_click(before, start.belief, self._clicks, start.scan.steps[1:])
        if np.array_equal(self._mask, before):
            return 0.0
        former, (self.dice, self.msd) = self.msd, self._score()
        return float(
            np.clip(100 * (former - self.msd) / radius(start.truth, self._sampling), -8, 8)
        )

    def _score(self) -> tuple[float, float]:
        score = compare(self._mask, self._start.truth, self._sampling)
        msd = radius(self._start.truth, self._sampling) if score.msd is None else score.msd
        return score.dice, msd


def play(
    start: Start, selector: Selector, assisted: bool, clicks: int, rng: np.random.Generator
) -> Course:
    """So many clicks by a selector, with no stop rule."""
    episode = Clicking(start, assisted)
    values, dice, msd = list[float](), [episode.dice], [episode.msd]
    while len(values) < clicks and (choice := choose(selector, episode.state(), rng)):
        episode.click(choice[0])
        values.append(choice[1])
        dice.append(episode.dice)
        msd.append(episode.msd)
    return Course(values, dice, msd)
