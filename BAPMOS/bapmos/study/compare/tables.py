"""The comparison's findings as text."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np

from bapmos.model.summary import number
from bapmos.prompts.arms import Arm
from bapmos.searching.strategies import STRATEGIES
from bapmos.study.common import Findings
from bapmos.study.compare.bench import primary_organ
from bapmos.study.compare.design import Run
from bapmos.study.compare.means import Finished, Sample
from bapmos.study.compare.notebook import Record
from bapmos.study.compare.plots import plots
from bapmos.study.compare.rows import BANDIT, POLICIES, ROWS, TABLES, Row, Table
from bapmos.study.compare.run import Comparison
from bapmos.text_table import table
from bapmos.training.scoring import PROMPT_KINDS

Results = Mapping[str, Finished]
"""By a row's name. Each has a run."""


def findings(comparison: Comparison) -> Findings:
    """The tables and plots of every run in the comparison's folder that has its scale."""
    results: dict[str, list[tuple[Run, Record]]] = {}
    diverged = []
    for row in ROWS.values():
        for run, record in comparison.records(row):
            if "scores" in record:
                results.setdefault(row.name, []).append((run, record))
            else:
                diverged.append(run.name)
    organs = comparison.ground.corpus.organs
    sections = [_heading(comparison)]
    for each in TABLES:
        scored = [organs[primary_organ(organs)].name] if any(r.single for r in each.rows) else []
        if any(row.name in results for row in each.rows if row != BANDIT or each is POLICIES):
            sections.append(f"{each.title}\n{_scores(each, results, scored)}")
    if searched := [name for name in STRATEGIES if name in results]:
        sections.append(f"IV. The searches\n{_searches(searched, results)}")
    if BANDIT.name in results:
        sections.append(f"V. The arms of UCB-Tuned, as box / point / both\n{_arms(results)}")
    if absent := [_absent(comparison, row) for row in ROWS.values() if row.name not in results]:
        sections.append(f"Not run: {', '.join(absent)}.")
    if diverged:
        sections.append(f"Diverged, and so left out of the means: {', '.join(diverged)}.")
    return Findings("\n\n".join(sections), plots(results))


def _heading(comparison: Comparison) -> str:
    ground, turns = comparison.ground, len(comparison.splits)
    learned, embedder = ground.corpus.of_cases(ground.learners), ground.corpus.embedder
    cases = ground.data.cases
    counts = Counter(split for _, split in {(case.patient, case.split) for case in cases})
    return (
        f"Patients: {counts['train']} to learn from ({len(learned)} slices), {counts['val']} to"
        f" validate and {counts['test']} to test{f', in each of {turns} turns' * (turns > 1)}."
        f" Preset {ground.settings.preset} at {embedder.input_size} pixels, on the"
        f" {embedder.device.description}.\n"
        f"Cells are Dice / HD95 / MSD in {ground.corpus.unit}, on test slices that have the organ,"
        " of the network's own masks. A decoder is given its policy's arm, made from the truth"
        " (exact), from a displaced truth (imprecise) or from the locator (none).\n"
        "+- is a 95% interval over patients and seeds. Gap is the MSD less the first row's, paired"
        " by patient. A miss has Dice 0 and no distances."
    )


def _scores(shown: Table, results: Results, organs: Sequence[str]) -> str:
    rows = [row for row in shown.rows if row.name in results]
    header = [word for kind in PROMPT_KINDS for word in (kind.capitalize(), "Gap")]
    lines = [["", "Runs", *header, "Validation MSD", "Epochs", "Minutes"]]
    for row in rows:
        runs, cells = results[row.name], []
        for kind in PROMPT_KINDS:
            own, first = (Sample.of(results[r.name], kind, "msd", organs) for r in (row, rows[0]))
            gap = None if row == rows[0] else own.less(first)
            cells += [_cell(runs, kind, organs), gap.text(2, "+") if gap else "-"]
        records = [record for _, record in runs]
        # A row that learns one organ is validated on that alone, so the figures do not compare.
        watched = [r["validation"] for r in records if "validation" in r and not organs]
        epochs = [len(r["training"]["epochs"]) for r in records if "training" in r]
        cells.append(number(fmean(watched) if watched else None, 2))
        cells.append(number(fmean(epochs) if epochs else None, 0))
        cells.append(f"{fmean(record['seconds'] for record in records) / 60:.1f}")
        lines.append([row.label, str(len(runs)), *cells])
    return table(lines)


def _cell(runs: Finished, kind: str, organs: Sequence[str]) -> str:
    dice, hd95, msd = (Sample.of(runs, kind, m, organs).mean() for m in ("dice", "hd95", "msd"))
    if dice is None:
        return "-"
    marks = [
        score
        for _, record in runs
        for organ, patients in record["scores"][kind].items()
        for score in patients.values()
        if organ in organs or not organs
    ]
    missed = sum(score["misses"] for score in marks) / sum(score["count"] for score in marks)
    distances = f"{hd95.value:.2f} / {msd.text(2)}" if hd95 and msd else "-"
    return f"{dice.text(3)} / {distances}{f', {missed:.1%} missed' * (missed > 0)}"


def _searches(strategies: Sequence[str], results: Results) -> str:
    lines = [["", "Split", "Trials", "Pruned", "First", "Best", "At", "Minutes", "Winner"]]
    for name in strategies:
        for split, record in {run.split: record for run, record in results[name]}.items():
            trials, winner = record["trials"], record["winner"]
            counts = split + 1, len(trials), sum(trial["state"] == "pruned" for trial in trials)
            values = [number(trial["value"], 3) for trial in (trials[0], winner)]
            minutes = f"{sum(trial['seconds'] or 0 for trial in trials) / 60:.1f}"
            params = ", ".join(f"{key} {value:.3g}" for key, value in winner["params"].items())
            at = str(winner["number"] + 1)
            lines.append([name, *map(str, counts), *values, at, minutes, params])
    return table(lines)


def _arms(results: Results) -> str:
    seen: dict[str, list[tuple[list[int], list[float], str, int]]] = {}
    for _, record in results[BANDIT.name]:
        training = record["training"]
        columns = record["organs"], training["pulls"], record["values"], record["arms"]
        for organ, pulls, values, arm in zip(*columns, strict=True):
            chosen = max(0, sum(pulls) - training["bandit"]["warmup_blocks"])
            seen.setdefault(organ, []).append((pulls, values, arm, chosen))
    lines = [["", "Share of blocks, %", "Value", "Blocks", "After warm-up", "Runs that prefer it"]]
    for organ, runs in seen.items():
        pulls, values, arms, chosen = zip(*runs, strict=True)
        blocks = np.mean(pulls, 0)
        lines.append(
            [
                organ,
                " / ".join(f"{share:.0f}" for share in 100 * blocks / max(1, blocks.sum())),
                " / ".join(f"{value:.3f}" for value in np.mean(values, 0)),
                f"{blocks.sum():.0f}",
                f"{fmean(chosen):.0f}",
                " / ".join(str(arms.count(arm.label)) for arm in Arm),
            ]
        )
    return table(lines)


def _absent(comparison: Comparison, row: Row) -> str:
    option = comparison.design.obstacle(row)
    return f"{row.name} (needs {option})" if option else row.name
