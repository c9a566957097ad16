"""Everything about a site model but its weights. Reading it needs no torch."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bapmos.errors import BapmosError
from bapmos.geometry.grid import Grid
from bapmos.organs import Organ
from bapmos.prompts.arms import Arm, Preference
from bapmos.prompts.ring import Ring

FORMAT_VERSION = 1
CARD_FILE = "model.json"
_DEPTHS = (8, 64)

Weights = Mapping[str, float]
"""Coefficients by the name of what they multiply. One that is absent is zero."""
MeanScores = Mapping[str, Mapping[str, Mapping[str, Any]]]
"""The fields of an `OrganScore`, by kind of prompt and then by organ."""


@dataclass(frozen=True)
class LocatorSpec:
    """A locator's shape. It sees SAM's square at `side` x `side` pixels.

    `mirror` says that it learned from left-right mirrored images too. `usual_depth` is the
    training volumes' median number of layers, assumed where spacing is unknown. `unlearned`
    lists each (network, organ) in which the network's patients had no contour of the organ.
    """

    volumetric: bool
    side: int
    widths: tuple[int, ...]
    mirror: bool = False
    usual_depth: int = 24
    networks: int = 1
    unlearned: Sequence[Sequence[int]] = ()

    def depth(self, grid: Grid) -> int:
        """How many layers a volume is resampled to, each twice as thick as a pixel is wide."""
        if not grid.is_volume or grid.unit != "mm":
            return self.usual_depth
        extent_mm = grid.shape[0] * grid.sampling_kji[0]
        return int(np.clip(round(self.side / 2 * extent_mm / grid.width), *_DEPTHS))


@dataclass(frozen=True)
class Blend:
    """How one organ's evidence is weighed into a contour of at most `parts` pieces.

    `suggested` serves the locator's prompt, `drawn` a box that the locator agrees with, and
    `alone` any other box.
    """

    suggested: Weights
    drawn: Weights
    alone: Weights
    parts: int = 1


@dataclass(frozen=True)
class ErrorModel:
    """The logarithm of the expected error, as a share of the image's width, is a weighted sum.

    Nine held-out points in ten were within `bound_factor` times the expected error.
    """

    weights: Weights
    organ_offsets: Weights
    bound_factor: float


@dataclass(frozen=True)
class Appearance:
    """The training images' range of widths, their mean histogram, and how far any was from it."""

    widths_mm: tuple[float, ...]
    histogram: tuple[float, ...]
    histogram_distance: float


@dataclass(frozen=True)
class Rule:
    """The named `selector` chooses clicks, until it values the best one below `threshold`."""

    selector: str
    threshold: float


@dataclass(frozen=True)
class AgentSpec:
    """How the click agent works.

    It believes a sum of the model's own logits and its close-up locator's, under the `weights`
    for a "drawn" or a "suggested" prompt.
    It clicks `alone`, or `assisted` by a user who gives the sign. If `automatic`, its own clicks
    measurably helped, and are made unasked. `trials` has each selector's validation scores.
    """

    weights: Mapping[str, Weights]
    alone: Rule
    assisted: Rule
    automatic: bool = False
    trials: Sequence[Mapping[str, Any]] = ()


@dataclass(frozen=True)
class ModelCard:
    """What a site model is, how to use it, and how it did. It names no patient.

    `backbone` is the identity of the frozen weights. `errors` has one model for "suggested" and
    one for "drawn" contours, or none if there were no held-out patients. `scores` is by kind of
    prompt, then by organ, on the patients that `scored_on` describes. `training` has the
    settings, and each fold's history and policy state.
    """

    organs: tuple[Organ, ...]
    backbone: str
    input_size: int
    ring: Ring
    preferences: Mapping[str, Preference]
    blends: Mapping[str, Blend]
    appearance: Appearance
    locator: LocatorSpec | None = None
    closeup: LocatorSpec | None = None
    agent: AgentSpec | None = None
    errors: Mapping[str, ErrorModel] = field(default_factory=dict)
    phantom: bool = False
    scored_on: str = ""
    scores: MeanScores = field(default_factory=dict)
    training: Mapping[str, Any] = field(default_factory=dict)

    @property
    def has_locator(self) -> bool:
        """Whether the model works without prompts."""
        return self.locator is not None

    @property
    def network_files(self) -> dict[str, str]:
        """The file of each network that the model has, by the network's name."""
        optional = {"locator": self.locator, "closeup": self.closeup, "agent": self.agent}
        names = ["decoder", *(name for name, spec in optional.items() if spec)]
        return {name: f"{name}.safetensors" for name in names}

    def to_json(self) -> str:
        """The text of the card's file."""
        stored = {"format_version": FORMAT_VERSION, **asdict(self)}
        for name, preference in self.preferences.items():
            stored["preferences"][name]["arm"] = preference.arm.label
        return json.dumps(stored, indent=1, allow_nan=False)


def read_card(folder: Path) -> ModelCard:
    """The card of the site model in `folder`."""
    path = Path(folder) / CARD_FILE
    if not path.is_file():
        raise BapmosError(
            f"{folder} is not a site model: it has no {CARD_FILE}. Give a folder that"
            " 'bapmos train' wrote."
        )
    try:
        stored = json.loads(path.read_bytes())
        if (version := stored.pop("format_version")) != FORMAT_VERSION:
            raise BapmosError(
                f"{folder} has model format {version}, and this BAPMOS reads {FORMAT_VERSION}."
                " Update BAPMOS."
            )
        return _card(stored)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise BapmosError(f"{path} is damaged. Copy the model again, or retrain it.") from error


def _card(stored: dict[str, Any]) -> ModelCard:
    def tupled(fields: dict[str, Any]) -> dict[str, Any]:
        return {key: tuple(v) if isinstance(v, list) else v for key, v in fields.items()}

    organs = tuple(Organ(**tupled(organ)) for organ in stored["organs"])
    liked = {organ.name: stored["preferences"][organ.name] for organ in organs}
    parsed: dict[str, Any] = {
        "organs": organs,
        "ring": Ring(**stored["ring"]),
        "preferences": {
            name: Preference(Arm[each["arm"].upper()], tuple(each["scores"]))
            for name, each in liked.items()
        },
        "blends": {organ.name: Blend(**stored["blends"][organ.name]) for organ in organs},
        "appearance": Appearance(**tupled(stored["appearance"])),
        **{
            key: stored[key] and LocatorSpec(**tupled(stored[key]))
            for key in ("locator", "closeup")
        },
        "errors": {kind: ErrorModel(**model) for kind, model in stored["errors"].items()},
    }
    if agent := stored["agent"]:
        parts: dict[str, Any] = {mode: Rule(**agent[mode]) for mode in ("alone", "assisted")}
        parsed["agent"] = AgentSpec(**(tupled(agent) | parts))
    return ModelCard(**(stored | parsed))
