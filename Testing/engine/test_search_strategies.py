"""What each strategy tries, and how a search's gain is judged. Nothing is trained here."""

import numpy as np
import pytest
from optuna.samplers import TPESampler

import bapmos
from bapmos.report.content import TrialRecord
from bapmos.searching.space import make_space, with_params
from bapmos.searching.strategies import STRATEGIES, Turn
from bapmos.searching.verdict import verdict

PAPER = make_space(bapmos.preset("paper"), 0)


def tried(strategy, space, budget, objective=lambda params: 1.0, startup=20):
    trials = []
    while len(trials) < budget:
        params = STRATEGIES[strategy](Turn(space, len(trials), trials, startup, 42))
        if not isinstance(params, dict):
            return trials, params
        trials.append(TrialRecord(len(trials), "complete", objective(params), 1, params))
    return trials, None


def test_the_published_heuristic_has_104_distinct_trials():
    trials, _ = tried("heuristic", PAPER, 200)
    assert len({tuple(trial.params.items()) for trial in trials}) == len(trials) == 104
    assert trials[0].params == {
        "tau": 20,
        "alpha": 0.1,
        "r_min": 6,
        "window": 50,
        "block_steps": 50,
    }


def test_tpe_starts_from_the_baseline_and_a_latin_hypercube():
    (baseline, *cube), then = tried("tpe", PAPER, 100)
    assert (baseline.params, len(cube), type(then)) == (PAPER.baseline, 19, TPESampler)
    strata = [int((trial.params["alpha"] - 0.05) / 0.1 * 19) for trial in cube]
    assert sorted(strata) == list(range(19))
    assert all(trial.params["window"] % 5 == 0 for trial in cube)


def test_greedy_finds_a_separable_minimum_and_then_stops():
    best = {"tau": 9, "alpha": 0.15, "r_min": 17, "window": 35, "block_steps": 85}
    trials, _ = tried("greedy", PAPER, 200, lambda p: sum(abs(p[n] - v) for n, v in best.items()))
    assert min(trials, key=lambda trial: trial.value).params == best
    assert len({tuple(trial.params.items()) for trial in trials}) == len(trials) < 100


@pytest.mark.parametrize("steps", [2, 40, 300, 5000])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_default_trial_is_in_range_and_leaves_warm_up_in_time(strategy, steps):
    settings = bapmos.preset(ring={"min_radius": 40})
    space = make_space(settings, steps)
    for trial in tried(strategy, space, 40)[0]:
        assert all(p.low <= trial.params[p.name] <= p.high for p in space.parameters)
        bandit = with_params(settings, trial.params).bandit_for(steps)
        assert steps < 40 or bandit.warmup_blocks * bandit.block_steps <= steps / 4


def test_the_default_baseline_is_the_untuned_preset():
    settings = bapmos.preset()
    same = with_params(settings, make_space(settings, 300).baseline)
    assert (same.ring, same.learning_rate) == (settings.ring, settings.learning_rate)
    assert same.bandit_for(300) == settings.bandit_for(300)


def test_a_gain_is_called_noise_unless_it_stands_out_from_the_seeds():
    untuned = np.array([2.0, 2.1, 1.9])
    assert "within the noise" in verdict(list(untuned - 0.1), list(untuned), "mm")
    assert "exceeds the noise" in verdict(list(untuned - 0.5), list(untuned), "mm")
    assert "only lucky" in verdict(list(untuned + 0.5), list(untuned), "mm")
