"""Models' scores as the rows of a table: their own, or a comparison's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bapmos.model.card import MeanScores, ModelCard
from BAPMOSLib.Translation import tr as _
from BAPMOSTrainingLib.Wording import MISSING, number


@dataclass(frozen=True)
class ScoreRow:
    """Organ, model, Dice, MSD, HD95 and misses. The `best` has the organ's highest Dice."""

    cells: tuple[str, ...]
    best: bool


@dataclass(frozen=True)
class Comparison:
    """What `bapmos score` found for some models on the same patients of `dataset`."""

    dataset: Path
    scoredOn: str
    heldOut: bool
    scores: Mapping[Path, MeanScores]
    worst: Mapping[Path, str]

    @classmethod
    def fromJson(cls, dataset: Path, done: Mapping[str, Any]) -> "Comparison":
        models = {Path(each["model"]): each for each in done["models"]}
        scores = {path: each["scores"] for path, each in models.items()}
        worst = {path: each["worst"] for path, each in models.items()}
        return cls(dataset, done["scored_on"], done["held_out"], scores, worst)

    def covers(self, dataset: Path, models: Sequence[Path]) -> bool:
        return dataset == self.dataset and bool(models) and set(models) <= set(self.scores)

    def caption(self) -> str:
        if self.heldOut:
            return _("Compared on {patients}.").format(patients=self.scoredOn)
        return _(
            "Not a fair test: no patient is held out, so models may have learned these cases. "
            "Their own cross-validated scores are the fair ones."
        )


def ownCaption(cards: Sequence[ModelCard]) -> str:
    """On whom the scores that models carry with them were taken."""
    if len(cards) != 1:
        several = _("Each model's own scores, perhaps on different patients. Press Compare.")
        return several if cards else ""
    if not cards[0].scores:
        return _("No patient could be held out, so this model has no scores.")
    return _("Its own scores, on {patients}.").format(patients=cards[0].scored_on)


def rows(scores: Mapping[Path, MeanScores], prompts: str, ranked: bool) -> list[ScoreRow]:
    """Organ by organ. Only scores on the same held-out patients may be `ranked`."""
    byOrgan: dict[str, dict[str, Mapping[str, Any]]] = {}
    for model, kinds in scores.items():
        for organ, score in _table(_table(kinds).get(prompts)).items():
            byOrgan.setdefault(organ, {})[model.name] = _table(score)
    result = []
    for organ, models in byOrgan.items():
        dices = [score["dice"] for score in models.values() if score.get("dice") is not None]
        top = max(dices) if ranked and len(dices) > 1 else -1
        for name, score in models.items():
            distances = (number(score.get(k), 2, score.get("unit", "")) for k in ("msd", "hd95"))
            missed = f"{score['misses']}/{score.get('count')}" if "misses" in score else MISSING
            cells = organ, name, number(score.get("dice"), 3), *distances, missed
            result.append(ScoreRow(cells, score.get("dice") == top))
    return result


def patientCount(card: ModelCard) -> str:
    return number(_table(card.training).get("patients"), 0)


def _table(value: Any) -> Mapping[str, Any]:
    """A card from another site may hold anything in the fields that using it does not need."""
    return value if isinstance(value, Mapping) else {}
