import json
import math
from dataclasses import replace

import numpy as np
import pytest

from bapmos.errors import BapmosError
from bapmos.metrics.surface import Score
from bapmos.policy.base import BanditSettings
from bapmos.policy.catalogue import POLICY_NAMES, make_policy, published_settings
from bapmos.policy.rewards import composite_reward, distance_reward
from bapmos.policy.selectors import EpsilonDecay, EpsilonGreedy, Ucb1, UcbTuned
from bapmos.prompts.arms import Arm

BANDITS = ["ucb-tuned", "ucb1", "ucb1-global", "epsilon-greedy", "epsilon-decay"]
QUICK = BanditSettings(tau=5, window=4, block_steps=3, warmup_blocks=6, min_pulls=1, probe_slices=2)
MISS, ABSENT = Score(0, None, None), Score(1, None, None)


def play(policy, msd_by_organ_and_arm, blocks, seed=0):
    rng = np.random.default_rng(seed)
    played = []
    for _ in range(blocks):
        played.append(policy.arms(rng))
        if policy.block_steps:
            msds = [row[arm] for row, arm in zip(msd_by_organ_and_arm, played[-1], strict=True)]
            policy.finish_block([[Score(0.9, msd + rng.uniform(0, 0.1), 3 * msd)] for msd in msds])
    return played


def fed(rule, settings, rewards_by_arm):
    selector = rule(settings, 0)
    for arm, rewards in zip(Arm, rewards_by_arm, strict=True):
        for reward in rewards:
            selector.commit(arm, reward)
    return selector


def test_the_published_rewards_give_the_published_shares():
    selector = UcbTuned(BanditSettings(), 42)
    for _ in range(229):
        arm = selector.select()
        selector.commit(arm, (0.981, 0.925, 0.981)[arm])
    assert selector.pulls / 229 == pytest.approx([0.40, 0.19, 0.40], abs=0.01)


def test_ucb_tuned_forgets_old_rewards_but_not_their_count():
    selector = fed(UcbTuned, QUICK, [[0.0] * 2996 + [0.5, 0.7] * 2, [0.9], [0.2] * 5])
    log = math.log(3006)
    variance = 0.04 / 3 + math.sqrt(2 * log / 3000)
    assert selector.pulls.tolist() == [3000, 1, 5]
    assert selector.scores() == pytest.approx(
        [0.6 + math.sqrt(variance * log / 3000), 0.9 + (log / 4) ** 0.5, 0.2 + (log / 20) ** 0.5]
    )


def test_ucb1_uses_lifetime_means():
    selector = fed(Ucb1, QUICK, [[-4.0] * 4 + [-2.0] * 4, [-1.0], [-5.0]])
    bonus = 2 * math.sqrt(math.log(10))
    assert selector.scores() == pytest.approx([-3 + bonus / 8**0.5, -1 + bonus, -5 + bonus])


@pytest.mark.parametrize(
    ("rule", "since_warmup", "epsilon"),
    [(EpsilonGreedy, 0, 0.1), (EpsilonGreedy, 500, 0.05), (EpsilonDecay, 500, 0.3 / 6**0.5)],
)
def test_exploration_decays_and_is_uniform_over_all_arms(rule, since_warmup, epsilon):
    selector = fed(rule, QUICK, [[-2.0] * (2 + since_warmup), [-1.0] * 2, [-2.0] * 2])
    shares = np.bincount([selector.select() for _ in range(2500)]) / 2500
    assert shares == pytest.approx([epsilon / 3, 1 - 2 * epsilon / 3, epsilon / 3], abs=0.012)


def test_rewards_average_before_they_cap():
    scores = [Score(0.9, 1, 3), Score(0.7, 13, 21), ABSENT]
    assert composite_reward(scores, 10) == pytest.approx(1 - 0.3 * 0.2 - 0.5 * 0.7 - 0.2 * 0.4)
    assert composite_reward(scores, 2) == pytest.approx(0.3 * 0.8)
    assert (distance_reward(scores, 10), distance_reward(scores, 2)) == (-7, -2)


def test_a_miss_counts_at_the_caps():
    assert composite_reward([Score(1, 0, 0), MISS], 10) == pytest.approx(0.5)
    assert distance_reward([Score(1, 0, 0), MISS], 10) == -5


@pytest.mark.parametrize("scores", [[], [ABSENT], [Score(0.5, math.nan, 1)]])
def test_a_probe_that_says_nothing_commits_nothing_for_that_organ(scores):
    policy = make_policy("ucb-tuned", 2, QUICK, 0)
    policy.finish_block([scores, [Score(1, 0, 0)]])
    assert policy.pulls().tolist() == [[0, 0, 0], [1, 0, 0]]
    assert policy.history[0].rewards == (None, 1)


@pytest.mark.parametrize("name", BANDITS)
def test_bandits_warm_up_in_turn_then_meet_the_minimum(name):
    policy = make_policy(name, 1, replace(QUICK, min_pulls=4), 0)
    assert (policy.block_steps, policy.probe_slices, policy.warming_up) == (3, 2, True)
    assert play(policy, [(0, 4, 4)], 6) == [(arm,) for arm in Arm] * 2
    assert not policy.warming_up
    play(policy, [(0, 4, 4)], 6)
    assert policy.pulls().tolist() == [[4, 4, 4]]


@pytest.mark.parametrize("name", BANDITS)
def test_shares_follow_rewards_for_each_organ_unless_global(name):
    policy = make_policy(name, 2, QUICK, 0)
    play(policy, [(0.5, 4, 1), (4, 0.5, 1)], 120)
    best = (Arm.BOTH, Arm.BOTH) if name == "ucb1-global" else (Arm.BOX, Arm.POINT)
    assert policy.preferred() == policy.validation_arms(np.random.default_rng(0)) == best
    assert tuple(policy.pulls().argmax(axis=1)) == tuple(policy.values().argmax(axis=1)) == best


@pytest.mark.parametrize("name", BANDITS)
def test_an_untried_arm_is_never_preferred(name):
    policy = make_policy(name, 1, QUICK, 0)
    play(policy, [(3, 2, 1)], 2)
    assert policy.preferred() == (Arm.POINT,)


@pytest.mark.parametrize("name", [*POLICY_NAMES, "2:3:5"])
def test_a_restored_policy_continues_exactly(name):
    settings, table = replace(QUICK, min_pulls=8), [(1, 1, 1), (2, 1, 1)]
    original, restored = make_policy(name, 2, settings, 1), make_policy(name, 2, settings, 99)
    play(original, table, 10)
    saved = original.state()
    expected = play(original, table, 40, seed=5)

    restored.restore(json.loads(json.dumps(saved, allow_nan=False)))

    assert play(restored, table, 40, seed=5) == expected
    assert (restored.state(), restored.history) == (original.state(), original.history)


def test_the_state_of_another_policy_is_refused():
    with pytest.raises(BapmosError, match="used the policy ucb1"):
        make_policy("box", 2, QUICK, 0).restore(make_policy("ucb1", 2, QUICK, 0).state())


@pytest.mark.parametrize(
    ("name", "shares", "preferred"),
    [
        ("2:3:5", [0.2, 0.3, 0.5], Arm.BOTH),
        ("1:1:0", [0.5, 0.5, 0], Arm.BOX),
        ("point", [0, 1, 0], Arm.POINT),
    ],
)
def test_a_schedule_draws_one_arm_for_all_organs(name, shares, preferred):
    policy = make_policy(name, 2, QUICK, 0)
    assert all(first == second for first, second in play(policy, None, 1000))
    assert policy.pulls()[0] / 1000 == pytest.approx(shares, abs=0.04)
    assert (policy.block_steps, policy.preferred()) == (None, (preferred, preferred))


@pytest.mark.parametrize("name", ["thompson", "1:2", "0:0:0", "-1:1:1", "nan:1:1", ""])
def test_an_unknown_name_lists_the_known_ones(name):
    with pytest.raises(BapmosError, match=r"ucb-tuned.*2:3:5"):
        published_settings(name)


@pytest.mark.parametrize("change", [{"tau": math.nan}, {"window": 0}, {"min_pulls": -1}])
def test_impossible_settings_are_refused(change):
    with pytest.raises(BapmosError, match=next(iter(change))):
        BanditSettings(**change)
