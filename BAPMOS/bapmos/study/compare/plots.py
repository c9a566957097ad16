"""The comparison's findings as pictures."""

from collections.abc import Mapping

import numpy as np

from bapmos.pictures.bandit import bandit_chart
from bapmos.pictures.charts import chart
from bapmos.searching.strategies import STRATEGIES
from bapmos.study.compare.means import Finished, Sample
from bapmos.study.compare.notebook import PLOTS
from bapmos.study.compare.rows import BANDIT, ROWS
from bapmos.training.scoring import PROMPT_KINDS


def plots(results: Mapping[str, Finished]) -> dict[str, bytes]:
    """PNG files by name, of as much as the runs, by their rows' names, can show."""
    found = _gaps(results), _searches(results), _arms(results)
    return {name: png for name, png in zip(PLOTS, found, strict=True) if png}


def _arms(results: Mapping[str, Finished]) -> bytes | None:
    if BANDIT.name not in results:
        return None
    _, record = results[BANDIT.name][0]
    return bandit_chart(record["organs"], record["training"])


def _gaps(results: Mapping[str, Finished]) -> bytes | None:
    rows = [ROWS[name] for name in results if not ROWS[name].brief and name != BANDIT.name]
    if not rows or BANDIT.name not in results:
        return None
    with chart(1, len(PROMPT_KINDS), (3.4, 1 + 0.22 * len(rows))) as drawn:
        for axes, kind in zip(drawn.axes[0], PROMPT_KINDS, strict=True):
            bandit = Sample.of(results[BANDIT.name], kind, "msd")
            for n, row in enumerate(rows):
                if gap := Sample.of(results[row.name], kind, "msd").less(bandit):
                    axes.errorbar(gap.value, n, xerr=gap.margin, fmt="o", color="C0", markersize=3)
            axes.axvline(0, color="grey", linestyle=":")
            # Points alone and stock SAM lie far out, and the question is near zero.
            axes.set_xscale("symlog", linthresh=0.1)
            axes.xaxis.set_major_formatter("{x:g}")
            axes.set(title=f"Prompts: {kind}", xlabel="MSD less UCB-Tuned's", yticks=[])
            axes.set_ylim(len(rows) - 0.5, -0.5)
        drawn.axes[0, 0].set_yticks(range(len(rows)), [row.label for row in rows])
    return drawn.png


def _searches(results: Mapping[str, Finished]) -> bytes | None:
    searched = {name: results[name][0][1]["trials"] for name in STRATEGIES if name in results}
    if not searched:
        return None
    with chart(1, 1, (6, 3.2)) as drawn:
        axes = drawn.axes[0, 0]
        for name, trials in searched.items():
            values = [t["value"] if t["state"] == "complete" else np.nan for t in trials]
            best = np.fmin.accumulate(values)
            axes.plot(np.arange(len(best)) + 1, best, drawstyle="steps-post", label=name)
        axes.set(xlabel="Trial", ylabel="Best validation MSD so far")
        axes.legend()
    return drawn.png
