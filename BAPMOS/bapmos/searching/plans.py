"""How a search's trials relate to a full training."""

from collections.abc import Mapping
from dataclasses import replace

from bapmos.searching.space import make_space, with_params
from bapmos.searching.trials import Plan
from bapmos.training.fitting import fold_steps
from bapmos.training.ground import Ground
from bapmos.training.settings import Settings

_PAPER_STARTUP, _PAPER_EPOCHS, _PAPER_PATIENCE = 20, 100, 15


def make_plan(ground: Ground, strategy: str) -> Plan:
    """Trials are shorter than the winner's training, unless the user set their length."""
    settings = ground.settings
    if settings.preset == "paper":
        epochs = min(settings.epochs or _PAPER_EPOCHS, _PAPER_EPOCHS)
        brief = replace(settings, epochs=epochs, patience=_PAPER_PATIENCE)
        return Plan(strategy, make_space(brief, 0), brief)
    brief = replace(settings, decoder_steps=-(-settings.decoder_steps // 2))
    steps = fold_steps(ground, brief)[0]
    epochs = steps // fold_steps(ground, replace(brief, epochs=1))[0]
    return Plan(strategy, make_space(brief, steps), brief, prune_from=max(2, epochs // 3))


def startup_trials(settings: Settings, budget: int) -> int:
    """How many of a `budget` of trials are planned ahead."""
    return _PAPER_STARTUP if settings.preset == "paper" else max(5, budget // 5)


def winner_settings(ground: Ground, plan: Plan, params: Mapping[str, float]) -> Settings:
    """The ground's settings with a trial's values, its blocks stretched to a full training."""
    settings = ground.settings
    stretch = fold_steps(ground, settings)[0] / fold_steps(ground, plan.settings)[0]
    return with_params(settings, params, 1 if settings.preset == "paper" else stretch)
