"""The parameters that a search varies, and the settings that their values amount to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bapmos.training.settings import Settings

Params = dict[str, float]
_PUBLISHED_LENGTHS = (20, 35, 45, 60, 75, 85, 100)
_PUBLISHED_SWEEP = (20, 40, 60, 80, 100)
_PUBLISHED_BASELINE = {"tau": 20, "alpha": 0.1, "r_min": 6, "window": 50, "block_steps": 50}


@dataclass(frozen=True)
class Parameter:
    """Whole numbers if it has a `step`.

    The greedy strategy tries `grid`. The heuristic one sweeps `sweep`, and crosses `coarse` with
    those of the parameter's neighbours.
    """

    name: str
    grid: tuple[float, ...]
    sweep: tuple[float, ...]
    coarse: tuple[float, ...] = ()
    step: int | None = None
    log: bool = False

    @property
    def low(self) -> float:
        """The least value."""
        return min(self.grid)

    @property
    def high(self) -> float:
        """The greatest value."""
        return max(self.grid)

    def at(self, share: float) -> float:
        """The value at `share` of the range, snapped to the step."""
        if self.log:
            return float(self.low * (self.high / self.low) ** share)
        offset = share * (self.high - self.low)
        return self.low + (self.step * round(offset / self.step) if self.step else float(offset))


@dataclass(frozen=True)
class Space:
    """`baseline` is every strategy's first trial."""

    parameters: Sequence[Parameter]
    baseline: Params


def make_space(settings: Settings, steps: int) -> Space:
    """The published space for the paper preset, or else one scaled to trials of `steps` steps.

    A scaled space has the settings' own values for a baseline, and the learning rate too.
    """
    taus, radii = (5, 9, 13, 17, 21, 25, 30), (2, 5, 8, 11, 14, 17, 20)
    alphas = tuple(round(value, 6) for value in np.linspace(0.05, 0.15, 7).tolist())
    ring = [
        Parameter("tau", taus, taus, (5, 13, 21, 30), 1),
        Parameter("alpha", alphas, alphas, (0.05, 0.1, 0.15)),
        Parameter("r_min", radii, radii, (2, 8, 14, 20), 1),
    ]
    if settings.preset == "paper":
        lengths = [
            Parameter(name, _PUBLISHED_LENGTHS, _PUBLISHED_SWEEP, _PUBLISHED_SWEEP, 5)
            for name in ("window", "block_steps")
        ]
        return Space([*ring, *lengths], dict(_PUBLISHED_BASELINE))
    bandit = settings.bandit_for(steps)
    baseline: Params = {
        "learning_rate": settings.learning_rate,
        "tau": max(1, round(bandit.tau)),
        "alpha": settings.ring.alpha,
        "r_min": settings.ring.min_radius,
        "window": bandit.window,
        "block_steps": bandit.block_steps,
    }
    rates = tuple(settings.learning_rate * 2 ** (2 * n / 3) for n in range(-3, 4))
    parameters = [
        Parameter("learning_rate", rates, rates, log=True),
        *(_including(parameter, baseline[parameter.name]) for parameter in ring),
        *(_length(name, baseline[name]) for name in ("window", "block_steps")),
    ]
    return Space(parameters, baseline)


def with_params(settings: Settings, params: Mapping[str, float], stretch: float = 1) -> Settings:
    """`settings` with a trial's values, for a run `stretch` times as long as the trial."""
    bandit = {
        "tau": float(params["tau"]),
        "window": int(params["window"]),
        "block_steps": max(1, round(params["block_steps"] * stretch)),
    }
    return replace(
        settings,
        learning_rate=params.get("learning_rate", settings.learning_rate),
        ring=replace(settings.ring, alpha=params["alpha"], min_radius=int(params["r_min"])),
        bandit={**settings.bandit, **bandit},
    )


def _including(parameter: Parameter, value: float) -> Parameter:
    if parameter.low <= value <= parameter.high:
        return parameter
    return replace(parameter, grid=tuple(sorted((*parameter.grid, value))))


def _length(name: str, baseline: float) -> Parameter:
    """The published range, which lies around 50, scaled to lie around `baseline`."""

    def scaled(values: Sequence[int]) -> tuple[int, ...]:
        return tuple(sorted({max(1, round(value * baseline / 50)) for value in values}))

    sweep = scaled(_PUBLISHED_SWEEP)
    return Parameter(name, scaled(_PUBLISHED_LENGTHS), sweep, sweep, step=1)
