"""Policies by name."""

import re

from bapmos.errors import BapmosError
from bapmos.policy.bandit import Bandit
from bapmos.policy.base import BanditSettings, Policy
from bapmos.policy.schedule import Schedule
from bapmos.policy.selectors import EpsilonDecay, EpsilonGreedy, Selector, Ucb1, UcbTuned
from bapmos.prompts.arms import Arm

DEFAULT_POLICY = "ucb-tuned"
_RULES: dict[str, type[Selector]] = {
    DEFAULT_POLICY: UcbTuned,
    "ucb-tuned-global": UcbTuned,
    "ucb1": Ucb1,
    "ucb1-global": Ucb1,
    "epsilon-greedy": EpsilonGreedy,
    "epsilon-decay": EpsilonDecay,
}
_SINGLE_ARMS = {arm.label: [float(arm == other) for other in Arm] for arm in Arm}
_RATIO = re.compile(":".join([r"(\d{1,9}(?:\.\d+)?)"] * len(Arm)))

# Any box:point:both ratio, such as 2:3:5, is a name too.
POLICY_NAMES = (*_RULES, *_SINGLE_ARMS)


def make_policy(name: str, organ_count: int, settings: BanditSettings, seed: int) -> Policy:
    """The policy called `name`. A fixed schedule ignores `settings` and `seed`."""
    if name in _RULES:
        return Bandit(name, organ_count, settings, seed, _RULES[name], name.endswith("-global"))
    return Schedule(name, organ_count, _weights(name))


def published_settings(name: str) -> BanditSettings:
    """The settings that `name` was published with. Refuses an unknown name."""
    if name not in _RULES:
        _weights(name)
    elif _RULES[name] is not UcbTuned:
        return BanditSettings(tau=20.0, block_steps=50, probe_slices=10)
    return BanditSettings()


def _weights(name: str) -> list[float]:
    if name in _SINGLE_ARMS:
        return _SINGLE_ARMS[name]
    ratio = _RATIO.fullmatch(name)
    weights = [float(part) for part in ratio.groups()] if ratio else []
    if not any(weights):
        raise BapmosError(
            f"Unknown policy '{name}'. Use one of {', '.join(POLICY_NAMES)}, "
            "or a box:point:both ratio such as 2:3:5."
        )
    return weights
