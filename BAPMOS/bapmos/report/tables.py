"""The report's tables, as rows of text under a header."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from bapmos.files.summary import size_text, spacing_text
from bapmos.metrics.evaluation import OrganScore, Scores, by_patient
from bapmos.metrics.intervals import estimate
from bapmos.model.card import AgentSpec
from bapmos.model.summary import PROMPTS, number
from bapmos.report.content import CaseResult, Report, SearchRecord

Table = list[list[str]]
_COMMONEST = 3


def data_table(report: Report) -> Table:
    """Patients, cases and contours in each split."""
    names = [organ.name for organ in report.card.organs]
    rows = [["Split", "Patients", "Cases", *(f"With {name}" for name in names)]]
    for split in ("train", "val", "test"):
        if own := [member for member in report.members if member.split == split]:
            counts = [sum(name in member.contoured for member in own) for name in names]
            rows.append([split, *map(str, (len({m.patient for m in own}), len(own), *counts))])
    return rows


def grids_text(report: Report) -> str:
    """The commonest sizes and spacings."""
    grids = Counter(f"{size_text(m.grid)}, spacing {spacing_text(m.grid)}" for m in report.members)
    listed = "; ".join(f"{text} ({count})" for text, count in grids.most_common(_COMMONEST))
    return listed + (f"; and {len(grids) - _COMMONEST} more" if len(grids) > _COMMONEST else "")


def score_table(report: Report) -> Table:
    """Means over patients with their intervals, beside stock SAM and an untuned model."""
    untuned = report.search.untuned_results if report.search else ()
    sides = {
        "This model": [(r.patient, r.scores) for r in report.results],
        "Untuned": [(r.patient, r.scores) for r in untuned],
        "Stock SAM": [(r.patient, r.stock) for r in report.results],
    }
    rows = [["Organ", "Prompts", "Model", "Dice", "MSD", "HD95", "Unit", "Missed"]]
    for organ in report.card.organs:
        for kind, prompts in PROMPTS.items():
            for side, cases in sides.items():
                if scores := list(_patients(cases, kind).get(organ.name, {}).values()):
                    rows.append([organ.name, prompts, side, *_estimates(scores)])
    return rows


def patient_table(results: Sequence[CaseResult]) -> Table:
    """Dice and MSD of each patient's organs under each kind of prompt."""
    sides = {
        "": [(r.patient, r.scores) for r in results],
        "Stock SAM, ": [(r.patient, r.stock) for r in results],
    }
    columns = {
        prefix + prompts: found
        for prefix, cases in sides.items()
        for kind, prompts in PROMPTS.items()
        if (found := _patients(cases, kind))
    }
    listed = {(p, o) for found in columns.values() for o, ps in found.items() for p in ps}
    rows = [["Patient", "Organ", *(label[0].upper() + label[1:] for label in columns)]]
    for patient, organ in sorted(listed):
        scores = [found.get(organ, {}).get(patient) for found in columns.values()]
        cells = [f"{s.dice:.3f} / {number(s.msd, 2, f' {s.unit}')}" if s else "-" for s in scores]
        rows.append([patient, organ, *cells])
    return rows


def agent_table(agent: AgentSpec) -> Table:
    """Each selector's means on held-out contours, before its clicks and after."""
    return [["Signs", "Selector", "Contours", "Clicks", "Dice", "MSD"]] + [
        [
            "the user's" if trial["mode"] == "assisted" else "its own",
            trial["selector"],
            str(trial["contours"]),
            number(trial["clicks"], 1),
            *(" → ".join(number(value, 3) for value in trial[key]) for key in ("dice", "msd")),
        ]
        for trial in agent.trials
    ]


def trial_table(search: SearchRecord) -> Table:
    """Every trial."""
    names = [axis.name for axis in search.axes]
    return [["Trial", "State", "Objective", "Seconds", *names]] + [
        [
            str(trial.number),
            "winner" if trial.number == search.winner.number else trial.state,
            number(trial.value, 4),
            number(trial.seconds, 0),
            *(f"{trial.params[name]:.3g}" for name in names),
        ]
        for trial in search.trials
    ]


def _patients(
    cases: Iterable[tuple[str, Mapping[str, Scores]]], kind: str
) -> dict[str, dict[str, OrganScore]]:
    return by_patient((patient, scores[kind]) for patient, scores in cases if kind in scores)


def _estimates(scores: Sequence[OrganScore]) -> list[str]:
    return [
        estimate([score.dice for score in scores], (0, 1)).text(3),
        estimate(score.msd for score in scores).text(2),
        estimate(score.hd95 for score in scores).text(2),
        scores[0].unit,
        f"{sum(score.misses for score in scores)} of {sum(score.count for score in scores)}",
    ]
