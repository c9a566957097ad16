"""A site model in a few lines of text."""

from collections.abc import Mapping, Sequence
from typing import Any

from bapmos.model.card import ModelCard
from bapmos.prompts.arms import Arm

_PROMPTS = {"exact": "exact boxes", "imprecise": "imprecise boxes", "none": "no prompt"}


def summarize(card: ModelCard) -> str:
    """The model's scores, with their prompts, and what its policy learned."""
    if card.scores:
        lines = [f"Scores on {card.scored_on}:", score_table(card.scores)]
    else:
        lines = ["No patient could be held out, so there are no scores, and error is only ranked."]
    rows = [["Organ", "Prefers", *(f"{arm.label} reward" for arm in Arm)]]
    for name, liked in card.preferences.items():
        rows.append([name, liked.arm.label, *(_number(score, 3) for score in liked.scores)])
    return "\n".join([*lines, "", _table(rows)])


def score_table(scores: Mapping[str, Mapping[str, Mapping[str, Any]]]) -> str:
    """Scores by kind of prompt and by organ."""
    rows = [["Prompts", "Organ", "Dice", "MSD", "HD95", "Missed"]]
    for kind, organs in scores.items():
        for name, score in organs.items():
            distances = [_number(score[key], 2, f" {score['unit']}") for key in ("msd", "hd95")]
            missed = f"{score['misses']} of {score['count']}"
            rows.append([_PROMPTS[kind], name, _number(score["dice"], 3), *distances, missed])
    return _table(rows)


def _number(value: float | None, digits: int, unit: str = "") -> str:
    return "-" if value is None else f"{value:.{digits}f}{unit}"


def _table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
