"""The report's pictures of a search, each as a PNG."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.ticker import MaxNLocator

from bapmos.pictures.charts import COLOURS, chart
from bapmos.report.content import Axis, SearchRecord, TrialRecord


def history_chart(search: SearchRecord, unit: str) -> bytes:
    """Each trial's objective and the best so far, beside each parameter's importance."""
    with chart(1, 2, (4.2, 2.7)) as drawn:
        history, importance = drawn.axes[0]
        for state, marker in (("complete", "o"), ("pruned", "x")):
            own = [t for t in search.trials if t.state == state and t.value is not None]
            numbers, values = [t.number for t in own], np.array([t.value for t in own])
            history.plot(numbers, values, marker, markersize=4, label=state if own else None)
            if state == "complete":
                best = np.minimum.accumulate([*values, values[-1]])
                steps = [*numbers, search.trials[-1].number]
                history.step(steps, best, where="post", color=COLOURS[-1], label="best so far")
        history.set(title=f"Validation MSD ({unit})", xlabel="Trial")
        history.xaxis.set_major_locator(MaxNLocator(integer=True))
        history.legend()
        ranked = sorted(search.importances, key=search.importances.__getitem__)
        importance.barh(ranked, [search.importances[name] for name in ranked])
        importance.set(
            title="Importance for a trial's rank (PED-ANOVA)"
            if ranked
            else "Too few trials to rank"
        )
        importance.set_xlim(0, 1)
    return drawn.png


def density_chart(search: SearchRecord) -> bytes | None:
    """The best tenth's density and the rest's, after start-up, half way and at the end."""
    total = len(search.trials)
    if search.strategy != "tpe" or total <= search.startup:
        return None
    counts = sorted({search.startup, (search.startup + total) // 2, total})
    with chart(len(counts), len(search.axes), (1.7, 1.35)) as drawn:
        for row, count in zip(drawn.axes, counts, strict=True):
            ranked = sorted(search.trials[:count], key=lambda trial: trial.rank)
            good = min(math.ceil(0.1 * count), 25)
            for axes, axis in zip(row, search.axes, strict=True):
                for part, label in ((ranked[:good], "best tenth"), (ranked[good:], "the rest")):
                    axes.plot(*_density(axis, part), label=label)
                axes.set(yticks=[], ylim=(0, None), xlim=(axis.low, axis.high))
                if axis.log:
                    axes.set_xscale("log")
                    axes.minorticks_off()
                    axes.set_xticks([axis.low, axis.high], [f"{axis.low:g}", f"{axis.high:g}"])
                axes.set_title(axis.name if count == counts[0] else "")
            row[0].set_ylabel(f"{count} trials")
        keys = drawn.axes[0, 0].get_legend_handles_labels()
        drawn.figure.legend(*keys, loc="outside lower center", ncols=2)
    return drawn.png


def _density(axis: Axis, trials: Sequence[TrialRecord]) -> tuple[np.ndarray, np.ndarray]:
    """A Parzen estimate with a flat prior that weighs as much as one trial, as TPE's does."""
    shares = np.linspace(0, 1, 100)
    places = (np.geomspace if axis.log else np.linspace)(axis.low, axis.high, len(shares))
    tried = np.interp([trial.params[axis.name] for trial in trials], places, shares)
    width = 0.2 * max(len(tried), 1) ** -0.2
    kernels = np.exp(-0.5 * ((shares - tried[:, None]) / width) ** 2)
    return places, (1 + (kernels / kernels.mean(1, keepdims=True)).sum(0)) / (1 + len(tried))
