"""The scores of one or more cases, as JSON values or as a table."""

from dataclasses import asdict, dataclass, field
from typing import Any

from bapmos.errors import BapmosError
from bapmos.geometry.image import Segmentation
from bapmos.metrics.evaluation import OrganScore, average, evaluate, evaluate_slices


@dataclass
class Report:
    """Collects cases. Each is scored in 3D, or `by_slice` as the mean of its axial slices."""

    by_slice: bool = False
    # By organ, then case; and the slices of the last case by organ, then index.
    _cases: dict[str, dict[str, OrganScore]] = field(default_factory=dict, init=False)
    _slices: dict[str, dict[int, OrganScore]] = field(default_factory=dict, init=False)
    _predicted: dict[str, str] = field(default_factory=dict, init=False)
    _count: int = field(default=0, init=False)

    def add(self, case: str, prediction: Segmentation, reference: Segmentation) -> None:
        """Score one case."""
        if self.by_slice:
            self._slices = evaluate_slices(prediction, reference)
            scores = {name: average(list(each.values())) for name, each in self._slices.items()}
        else:
            scores = evaluate(prediction, reference)
        spelling = {name.casefold(): name for name in self._cases}
        for name, score in scores.items():
            self._cases.setdefault(spelling.get(name.casefold(), name), {})[case] = score
        self._predicted |= {n.casefold(): n for n, mask in prediction.masks.items() if mask.any()}
        self._count += 1

    def unscored(self) -> list[str]:
        """The predicted organs that no reference contours."""
        scored = {name.casefold() for name in self._cases}
        return [name for key, name in self._predicted.items() if key not in scored]

    def means(self) -> dict[str, OrganScore]:
        """Each organ's mean over the cases that contour it."""
        if not self._cases:
            raise BapmosError("The reference has no contours. Give one with at least one organ.")
        if self._predicted and len(self.unscored()) == len(self._predicted):
            raise BapmosError(
                f"The prediction has {', '.join(self.unscored())}, but the reference has "
                f"{', '.join(self._cases)}. Give matching organs the same name or label value."
            )
        return {name: average(list(cases.values())) for name, cases in self._cases.items()}

    def as_json(self) -> dict[str, Any]:
        """By organ: the mean's fields, and the "cases" or "slices" that it is made of."""
        result = {name: asdict(mean) for name, mean in self.means().items()}
        for name, fields in result.items():
            if parts := self._parts(name):
                key = "cases" if self._count > 1 else "slices"
                fields[key] = {label: asdict(score) for label, score in parts.items()}
        return result

    def as_table(self) -> str:
        """Each organ's cases or slices, and then the means."""
        means = self.means()
        details = [
            (f"{name}, {label}" if self._count > 1 else f"{name}, slice {label}", score)
            for name in means
            for label, score in self._parts(name).items()
        ]
        width = max(len(label) for label in ("Organ", *means, *dict(details)))
        lines = [f"{'Organ':{width}}   Dice        MSD       HD95  Missed"]
        lines += [_line(label, score, width) for label, score in details]
        lines += ["", "Mean"] if details else []
        return "\n".join(lines + [_line(name, mean, width) for name, mean in means.items()])

    def _parts(self, organ: str) -> dict[str, OrganScore]:
        if self._count > 1:
            return self._cases[organ]
        return {str(index): score for index, score in self._slices.get(organ, {}).items()}


def _line(label: str, score: OrganScore, width: int) -> str:
    msd, hd95 = (
        "-" if distance is None else f"{distance:.2f} {score.unit}"
        for distance in (score.msd, score.hd95)
    )
    return (
        f"{label:{width}}  {score.dice:.3f}  {msd:>9}  {hd95:>9}  {score.misses} of {score.count}"
    )
