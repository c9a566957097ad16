"""What each strategy tries next. It depends on the trials so far, so any worker can say."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from optuna.samplers import BaseSampler, TPESampler
from scipy.stats import qmc

from bapmos.report.content import TrialRecord
from bapmos.searching.space import Params, Space


@dataclass(frozen=True)
class Turn:
    """The search as it stands when trial `number` is chosen."""

    space: Space
    number: int
    trials: Sequence[TrialRecord]
    startup: int
    seed: int

    def tried(self, params: Params) -> TrialRecord | None:
        """The trial with these values, if there is one."""
        return next((trial for trial in self.trials if trial.params == params), None)


Proposal = Params | BaseSampler | None
"""Values, a sampler that draws them, or None once the strategy has nothing left to try."""


def _tpe(turn: Turn) -> Proposal:
    parameters = turn.space.parameters
    if turn.number == 0:
        return turn.space.baseline
    if turn.number < turn.startup:
        cube = qmc.LatinHypercube(len(parameters), seed=turn.seed).random(turn.startup - 1)
        return {p.name: p.at(s) for p, s in zip(parameters, cube[turn.number - 1], strict=True)}
    # Optuna calls these published options experimental in one release and deprecated in another.
    with warnings.catch_warnings(action="ignore"):
        return TPESampler(
            n_startup_trials=0,
            multivariate=True,
            consider_endpoints=True,
            constant_liar=True,
            seed=turn.seed + turn.number,
        )


def _random(turn: Turn) -> Proposal:
    rng = np.random.default_rng([turn.seed, turn.number])
    drawn = {parameter.name: parameter.at(rng.random()) for parameter in turn.space.parameters}
    return drawn if turn.number else turn.space.baseline


def heuristic_plan(space: Space) -> Iterator[Params]:
    """The baseline, each parameter's sweep, the reward and ring crossed, then the two lengths."""
    yield space.baseline
    for parameter in space.parameters:
        yield from (space.baseline | {parameter.name: value} for value in parameter.sweep)
    coarse = {parameter.name: parameter.coarse for parameter in space.parameters}
    for names in (("tau", "alpha", "r_min"), ("window", "block_steps")):
        for values in product(*(coarse[name] for name in names)):
            yield space.baseline | dict(zip(names, values, strict=True))


def _heuristic(turn: Turn) -> Proposal:
    return next((params for params in heuristic_plan(turn.space) if not turn.tried(params)), None)


def _greedy(turn: Turn) -> Proposal:
    def value(params: Params) -> float:
        trial = turn.tried(params)
        known = trial.value if trial and trial.state == "complete" else None
        return math.inf if known is None else known

    best, before = turn.space.baseline, None
    while best != before:
        before = best
        for parameter in turn.space.parameters:
            line = [best, *(best | {parameter.name: each} for each in parameter.grid)]
            if untried := [params for params in line if not turn.tried(params)]:
                return untried[0]
            best = min(line, key=value)
    return None


STRATEGIES: dict[str, Callable[[Turn], Proposal]] = {
    "tpe": _tpe,
    "random": _random,
    "heuristic": _heuristic,
    "greedy": _greedy,
}
