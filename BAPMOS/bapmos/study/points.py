"""How many points a contour needs, and where in the organ they should go."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from scipy import stats

from bapmos.datasets.dataset import Dataset
from bapmos.errors import BapmosError
from bapmos.geometry.masks import largest
from bapmos.metrics.intervals import estimate
from bapmos.metrics.surface import compare
from bapmos.organs import Organ, find
from bapmos.pictures.charts import chart
from bapmos.progress import Reporter, counted, ignore
from bapmos.prompts.drawn import Point
from bapmos.segmenting.segmenter import Segmenter
from bapmos.study.common import Findings
from bapmos.study.readers import COUNTS, REGIONS, draw_points, regions
from bapmos.text_table import table
from bapmos.training.comparing import held_out_cases
from bapmos.training.loop import step_rng
from bapmos.training.scoring import canonical_case

_LEVEL = 0.05
# A smaller difference in Dice is not worth another click, however significant it is.
_WORTHWHILE = 0.01
_PLACES = {
    "centre": "in the middle",
    "surface": "just inside the edge",
    "union": "spread between the middle and the edge",
}
ByPatient = Mapping[str, np.ndarray]
"""Each patient's mean Dice and HD95."""


@dataclass(frozen=True)
class Reading:
    """One reader's points on one lesion of `area`, and the contour's Dice and HD95."""

    patient: str
    count: str
    region: str
    area: float
    dice: float
    hd95: float


def study_points(
    dataset: Dataset,
    organ: Organ,
    segmenter: Segmenter,
    repeats: int = 5,
    seed: int = 42,
    progress: Reporter = ignore,
) -> Findings:
    """Click on the organ's largest piece on its largest slice, in each held-out case."""
    held, whose = held_out_cases(dataset)
    cases = [case for case in held if organ.name in case.contoured]
    if not cases:
        raise BapmosError(f"None of the {whose} has a contour of {organ.name}. Use another organ.")
    if segmenter.card:
        find(segmenter.card.organs, organ.name)
    unit = "mm" if all(case.grid.unit == "mm" for case in cases) else "px"
    readings, skipped = [], 0
    for number, case in enumerate(counted("Clicking", cases, progress)):
        image, reference = canonical_case(case, [organ])
        masks, session = reference.masks[organ.name], segmenter.open(image)
        k = int(np.count_nonzero(masks, axis=(1, 2)).argmax())
        lesion, rng = largest(masks[k]), step_rng(seed, number)
        sampling = image.grid.sampling_kji[1:] if unit == "mm" else (1.0, 1.0)
        area, diagonal = (
            lesion.sum() * np.prod(sampling),
            np.hypot(*np.multiply(lesion.shape, sampling)),
        )
        for (region, pixels), count, _ in product(regions(lesion).items(), COUNTS, range(repeats)):
            if (points := draw_points(pixels, count, rng)) is None:
                skipped += 1
                continue
            prompts = [Point(organ.name, (column, row, k)) for row, column in points.tolist()]
            score = compare(session.segment_slices(prompts)[0].mask, lesion, sampling)
            hd95 = diagonal if score.hd95 is None else score.hd95
            readings.append(Reading(case.patient, count, region, area, score.dice, hd95))
    model = "a site model" if segmenter.card else "stock SAM"
    heading = (
        f"{organ.name}, {whose}, {model}; positive points only, {repeats} repeats. Means over"
        f" patients with 95% intervals; HD95 in {unit}. Draws skipped, since their region was too"
        f" small: {skipped} of {skipped + len(readings)}."
    )
    return summarise(heading, readings)


def summarise(heading: str, readings: Sequence[Reading]) -> Findings:
    """The tables, tests, plot and advice."""
    counts = {count: _patients(readings, lambda r, c=count: r.count == c) for count in COUNTS}
    places = {place: _patients(readings, lambda r, p=place: r.region == p) for place in REGIONS}
    crossed = {
        (count, place): _patients(readings, lambda r, c=(count, place): (r.count, r.region) == c)
        for count, place in product(COUNTS, REGIONS)
    }
    both = [["Dice", *REGIONS]]
    both += [[n, *(_mean(crossed[n, place], 0, 3) for place in REGIONS)] for n in COUNTS]
    sections = [
        heading,
        _compared("Points", counts),
        _compared("Region", places),
        table(both),
        _by_size(readings),
        advice(crossed),
    ]
    return Findings("\n\n".join(sections), {"points": _plot(crossed)})


def advice(crossed: Mapping[tuple[str, str], ByPatient]) -> str:
    """The fewest points that do about as well as any, in their best region."""
    most = max(map(len, crossed.values()))
    # A region that only the large lesions have would be flattered by them.
    dice = {
        key: np.mean([scores[0] for scores in patients.values()])
        for key, patients in crossed.items()
        if patients and len(patients) >= 0.8 * most
    }
    if not dice:
        return "Advice: these contours are too small to say how to click."
    good = [key for key, value in dice.items() if value >= max(dice.values()) - _WORTHWHILE]
    count, place = min(good, key=lambda key: (COUNTS[key[0]], -dice[key]))
    points = "one point" if count == "1" else f"{count.replace('-', ' to ')} points"
    lines = [f"Advice: click {points} {_PLACES[place]}, for a Dice of {dice[count, place]:.2f}."]
    if count != "1" and ("1", "centre") in dice:
        lines.append(f"One point in the middle gives {dice['1', 'centre']:.2f}.")
    if count != list(COUNTS)[-1]:
        lines.append(f"More points gain less than {_WORTHWHILE}.")
    if most < 10:
        lines.append(f"With only {most} patients, take this as a hint.")
    return " ".join(lines)


def holm(values: Sequence[float]) -> list[float]:
    """P-values corrected for there being several."""
    order = np.argsort(values)
    corrected = np.empty(len(values))
    corrected[order] = np.maximum.accumulate(np.sort(values) * np.arange(len(values), 0, -1))
    return corrected.clip(max=1).tolist()


def _patients(readings: Sequence[Reading], wanted: Callable[..., object]) -> ByPatient:
    found: dict[str, list[tuple[float, float]]] = {}
    for reading in filter(wanted, readings):
        found.setdefault(reading.patient, []).append((reading.dice, reading.hd95))
    return {patient: np.mean(scores, 0) for patient, scores in found.items()}


def _mean(patients: ByPatient, column: int, digits: int) -> str:
    limits = (0, np.inf if column else 1)
    return estimate([scores[column] for scores in patients.values()], limits).text(digits)


def _rows(title: str, groups: Mapping[str, ByPatient]) -> str:
    rows = [[name, str(len(g)), _mean(g, 0, 3), _mean(g, 1, 2)] for name, g in groups.items()]
    return table([[title, "Patients", "Dice", "HD95"], *rows])


def _compared(title: str, groups: Mapping[str, ByPatient]) -> str:
    pairs = list(combinations(groups, 2))
    corrected = [holm([_paired(groups[a], groups[b], n) for a, b in pairs]) for n in (0, 1)]
    rows = [
        [f"{a} against {b}", *(f"{p:.2g}{' *' * (p < _LEVEL)}" for p in values)]
        for (a, b), *values in zip(pairs, *corrected, strict=True)
    ]
    return f"{_rows(title, groups)}\n\n{table([['Paired t, Holm', 'p, Dice', 'p, HD95'], *rows])}"


def _paired(first: ByPatient, second: ByPatient, column: int) -> float:
    differences = [first[p][column] - second[p][column] for p in first if p in second]
    varied = len(differences) > 1 and np.ptp(differences) > 1e-12
    return float(stats.ttest_1samp(differences, 0).pvalue) if varied else 1.0


def _by_size(readings: Sequence[Reading]) -> str:
    patients = {reading.patient for reading in readings}
    areas = {p: np.mean([r.area for r in readings if r.patient == p]) for p in patients}
    middle = np.median(list(areas.values())) if areas else 0
    small = _patients(readings, lambda reading: areas[reading.patient] <= middle)
    large = _patients(readings, lambda reading: areas[reading.patient] > middle)
    text = _rows("Size", {"smaller half": small, "larger half": large})
    if not (small and large):
        return text
    dice, hd95 = stats.mannwhitneyu(list(small.values()), list(large.values())).pvalue
    return f"{text}\nMann-Whitney U: p = {dice:.2g} for Dice, and {hd95:.2g} for HD95."


def _plot(crossed: Mapping[tuple[str, str], ByPatient]) -> bytes:
    with chart(1, 2, (3.8, 2.8)) as drawn:
        for column, (axes, title) in enumerate(zip(drawn.axes[0], ("Dice", "HD95"), strict=True)):
            for shift, place in zip((-0.06, 0, 0.06), REGIONS, strict=True):
                found = [estimate(s[column] for s in crossed[n, place].values()) for n in COUNTS]
                mean, low, high = np.array([(e.mean, e.low, e.high) for e in found], float).T
                places = np.arange(len(COUNTS)) + shift
                axes.errorbar(
                    places, mean, np.abs([mean - low, high - mean]), fmt="o-", label=place
                )
            axes.set_xticks(range(len(COUNTS)), list(COUNTS))
            axes.set(title=title, xlabel="Points")
        drawn.axes[0, 0].legend()
    return drawn.png
