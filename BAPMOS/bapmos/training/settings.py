"""What a training run does. Two presets serve one trainer."""

import math
import statistics
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from bapmos.errors import BapmosError
from bapmos.geometry.grid import Grid
from bapmos.geometry.orientation import Orientation
from bapmos.model.frame import check_input_size
from bapmos.policy.base import BanditSettings
from bapmos.policy.catalogue import DEFAULT_POLICY, published_settings
from bapmos.prompts.ring import Ring

_BLOCKS = 72
_MIN_EPOCHS = 5
_SMALL_INPUT, _LARGE_INPUT = 224, 448
_LEAST = {
    **dict.fromkeys(("epochs", "decoder_steps", "patience", "batch_prompts"), 1),
    **dict.fromkeys(("min_radius", "reference_side"), 1),
    "agent_episodes": 0,
    **dict.fromkeys(("seed", "learning_rate", "jitter", "copies", "locator_steps", "alpha"), 0),
}


@dataclass(frozen=True)
class Settings:
    """The values here are the default preset's.

    Without `input_size`, the images' own size decides it.
    Without `epochs`, the decoder trains for about `decoder_steps` steps. The bandit's constants
    are scaled to the run, but for those in `bandit`. A step takes slices until it has about
    `batch_prompts` prompts. `realistic` prompts are imprecise and get corrections in training,
    and come partly from the locator in validation. `exclusive` makes organs that are not nested
    compete in a softmax. `boundary` is the boundary term's share of the loss in the last epoch.
    No `locator_steps` means no locator, and no `agent_episodes` no agent.
    """

    preset: str = "default"
    policy: str = DEFAULT_POLICY
    seed: int = 42
    input_size: int | None = None
    epochs: int | None = None
    decoder_steps: int = 600
    patience: int | None = None
    batch_prompts: int = 16
    learning_rate: float = 4e-4
    decay: bool = True
    boundary: float = 0.5
    organ_tokens: bool = True
    exclusive: bool = False
    realistic: bool = True
    jitter: int = 0
    ring: Ring = field(default_factory=lambda: Ring(reference_side=600))
    bandit: Mapping[str, Any] = field(default_factory=dict)
    copies: int = 2
    thin_volumes: bool = True
    locator_steps: int = 1500
    agent_episodes: int = 300

    def __post_init__(self) -> None:
        if self.input_size is not None:
            check_input_size(self.input_size)
        published_settings(self.policy)
        BanditSettings(**self.bandit)
        if not 0 <= self.boundary < 1:
            raise BapmosError(f"boundary cannot be {self.boundary}. Use 0 or more, and below 1.")
        values = vars(self) | vars(self.ring)
        for name, lowest in _LEAST.items():
            if values[name] is not None and not lowest <= values[name] < math.inf:
                raise BapmosError(f"{name} cannot be {values[name]}. Use {lowest} or more.")

    def input_size_for(self, grids: Iterable[Grid]) -> int:
        """SAM's input for these images. Small ones have no detail that a large input would keep."""
        side = statistics.median(max(Orientation.of(grid).grid.shape[1:]) for grid in grids)
        return self.input_size or (_SMALL_INPUT if side < 1.25 * _SMALL_INPUT else _LARGE_INPUT)

    def epoch_count(self, steps_per_epoch: int) -> int:
        """The cap on epochs."""
        return self.epochs or max(_MIN_EPOCHS, round(self.decoder_steps / steps_per_epoch))

    def bandit_for(self, steps: int) -> BanditSettings:
        """Constants with which warm-up ends in the run's first quarter, and windows turn over."""
        block_steps = self.bandit.get("block_steps", max(1, steps // _BLOCKS))
        rounds = max(1, min(5, steps // block_steps // 12))
        scaled = BanditSettings(
            tau=8.0,
            window=max(2, steps // block_steps // 9),
            block_steps=block_steps,
            warmup_blocks=3 * rounds,
            min_pulls=rounds,
        )
        return replace(scaled, **self.bandit)


def preset(name: str = "default", **changes: Any) -> Settings:
    """The preset called `name`, with `changes` to its fields.

    `ring` and `bandit` may be dictionaries of changes to the preset's own.
    """
    if name not in ("default", "paper"):
        raise BapmosError(f"Unknown preset '{name}'. Use default or paper.")
    published = published_settings(changes.get("policy", DEFAULT_POLICY))
    base = Settings() if name == "default" else _paper(published)
    if isinstance(changes.get("ring"), dict):
        changes["ring"] = replace(base.ring, **changes["ring"])
    changes["bandit"] = {**base.bandit, **changes.get("bandit", {})}
    return replace(base, **changes)


def _paper(bandit: BanditSettings) -> Settings:
    return Settings(
        preset="paper",
        input_size=1024,
        epochs=300,
        patience=40,
        batch_prompts=1,
        learning_rate=1e-4,
        decay=False,
        organ_tokens=False,
        exclusive=True,
        realistic=False,
        jitter=2,
        ring=Ring(),
        bandit=asdict(bandit),
        copies=0,
        thin_volumes=False,
        locator_steps=0,
        agent_episodes=0,
    )
