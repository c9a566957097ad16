"""Chooses the agent's selectors and stop rules on held-out patients."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bapmos.agent.state import MOST_CLICKS
from bapmos.agent.stopping import Course, stopped, thresholds, thrifty_threshold
from bapmos.metrics.intervals import estimate
from bapmos.model.card import AgentSpec, Rule
from bapmos.model.site_model import SiteModel
from bapmos.segmenting.advice import NETWORK, selector_of
from bapmos.training.clicking import Start, play
from bapmos.training.loop import step_rng

Starts = Callable[[str], Iterator[tuple[str, Start]]]
"""Yields the same held-out patients and first contours each time, under a stage's name."""

_ALONE = (NETWORK, "expected gain")
_ASSISTED = (NETWORK, "expected gain", "entropy", "random along the contour")
_COMPARED_CLICKS = 5
# A user's clicks may stop this much Dice short of the best; the agent's, this share of the gain.
_DICE_FORGONE, _GAIN_FORGONE = 0.008, 0.05


def choose_rules(model: SiteModel, starts: Starts) -> AgentSpec | None:
    """The model's agent with the selectors that did best, their thresholds, and their scores.

    None if there is no held-out contour to try them on.
    """
    assert model.card is not None
    assert model.card.agent is not None
    alone: dict[str, list[Course]] = defaultdict(list)
    assisted: dict[str, list[Course]] = defaultdict(list)
    patients = []
    for n, (patient, start) in enumerate(starts("Comparing the agent's selectors")):
        patients.append(patient)
        for name in _ALONE:
            alone[name].append(
                play(start, selector_of(model, name), False, MOST_CLICKS, step_rng(n))
            )
        # These cost more and differ more, so a half of the contours serves.
        for name in _ASSISTED if n % 4 < 2 else ():
            selector = selector_of(model, name)
            assisted[name].append(play(start, selector, True, _COMPARED_CLICKS, step_rng(n)))
    if not patients:
        return None
    limits = {name: _alone_threshold(courses) for name, courses in alone.items()}
    own = min(_ALONE, key=lambda name: stopped(alone[name], limits[name])[1])
    # Random places are a yardstick: their values could never say when to stop.
    helped = min(_ASSISTED[:-1], key=lambda name: np.mean([np.mean(c.msd) for c in assisted[name]]))
    longer = [
        play(start, selector_of(model, helped), True, MOST_CLICKS, step_rng(n))
        for n, (_, start) in enumerate(starts("Setting the agent's stop rule"))
    ]
    limit = thrifty_threshold(longer, _DICE_FORGONE)
    gains = defaultdict(list)
    for patient, course in zip(patients, alone[own], strict=True):
        gains[patient].append(course.msd[0] - course.msd[course.stop(limits[own])])
    gain = estimate((float(np.mean(each)) for each in gains.values()), (-np.inf, np.inf))
    trials = [
        *(_trial("alone", name, courses, limits[name]) for name, courses in alone.items()),
        *(_trial("assisted", name, courses, -np.inf) for name, courses in assisted.items()),
        _trial("assisted", f"{helped}, to ten clicks", longer, -np.inf),
        _trial("assisted", f"{helped}, to its stop", longer, limit),
    ]
    return replace(
        model.card.agent,
        alone=Rule(own, limits[own]),
        assisted=Rule(helped, limit),
        automatic=gain.low is not None and gain.low > 0,
        trials=tuple(trials),
    )


def _alone_threshold(courses: Sequence[Course]) -> float:
    """The highest threshold that keeps nearly all of the best one's fall in MSD."""
    before = np.mean([course.msd[0] for course in courses])
    gains = {each: before - stopped(courses, each)[1] for each in thresholds(courses)}
    enough = (1 - _GAIN_FORGONE) * max(gains.values()) - 1e-12
    return max(each for each, gain in gains.items() if gain >= enough)


def _trial(mode: str, name: str, courses: Sequence[Course], threshold: float) -> dict[str, Any]:
    dice, msd, clicks = stopped(courses, threshold).round(4).tolist()
    before = np.mean([course.after(0) for course in courses], 0).round(4).tolist()
    scores = {"dice": [before[0], dice], "msd": [before[1], msd]}
    return {"mode": mode, "selector": name, "contours": len(courses), "clicks": clicks, **scores}
