"""How a search's trials relate to a full training."""

from bapmos.searching.space import Params, with_params
from bapmos.searching.trials import Plan
from bapmos.training.fitting import fold_steps
from bapmos.training.ground import Ground
from bapmos.training.settings import Settings

_PAPER_STARTUP = 20


def startup_trials(settings: Settings, budget: int) -> int:
    """How many of a `budget` of trials are planned ahead."""
    return _PAPER_STARTUP if settings.preset == "paper" else max(5, budget // 5)


def winner_settings(ground: Ground, plan: Plan, params: Params) -> Settings:
    """The ground's settings with a trial's values, its blocks stretched to a full training."""
    settings = ground.settings
    stretch = fold_steps(ground, settings)[0] / fold_steps(ground, plan.settings)[0]
    return with_params(settings, params, 1 if settings.preset == "paper" else stretch)
