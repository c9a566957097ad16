"""The report's pictures of a training, each as a PNG."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from bapmos.pictures.charts import COLOURS, chart
from bapmos.report.glimpse import Glimpse

_CALIBRATION_BINS = 10


def learning_chart(folds: Sequence[Mapping[str, Any]], unit: str) -> bytes:
    """Loss and validation MSD by epoch, with each fold's kept epoch marked."""
    with chart(1, 2, (4, 2.4)) as drawn:
        losses, distances = drawn.axes[0]
        for fold in folds:
            epochs, loss, msd = ([e[k] for e in fold["epochs"]] for k in ("epoch", "loss", "msd"))
            losses.plot(epochs, loss)
            (line,) = distances.plot(epochs, msd)
            distances.plot(fold["best_epoch"], fold["objective"], "o", color=line.get_color())
        losses.set(title="Training loss", xlabel="Epoch")
        distances.set(title=f"Validation MSD ({unit})", xlabel="Epoch")
        for axes in drawn.axes[0]:
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return drawn.png


def calibration_chart(errors: np.ndarray) -> bytes:
    """Measured against predicted error in tenths of the points; see `CaseResult.errors`."""
    ordered = 100 * errors[np.argsort(errors[:, 1])]
    parts = np.array_split(ordered, min(_CALIBRATION_BINS, len(ordered)))
    measured, expected, bound = np.transpose([part.mean(0) for part in parts])
    with chart(1, 2, (4, 2.8)) as drawn:
        means, bounds = drawn.axes[0]
        means.plot(expected, measured, "o-")
        means.set(title="Mean error (% of the image's width)", ylabel="Measured")
        bounds.plot(bound, [np.quantile(part[:, 0], 0.9) for part in parts], "o-")
        bounds.set(title="Error that nine points in ten stay under")
        for axes in (means, bounds):
            axes.axline((0, 0), slope=1, color="grey", linestyle=":")
            axes.set(xlabel="Predicted", xlim=(0, None), ylim=(0, None))
    return drawn.png


def glimpse_picture(glimpse: Glimpse) -> bytes:
    """The reference dashed in white, and the model's contour in orange."""
    with chart(1, 1, (2.4, 2.0)) as drawn:
        axes, (rows, columns) = drawn.axes[0, 0], glimpse.pixels.shape
        drawn.figure.set_facecolor("#14161a")
        axes.imshow(glimpse.pixels, "gray", vmin=0, vmax=1.15, aspect=glimpse.aspect)
        lattice = np.arange(-1, columns + 1), np.arange(-1, rows + 1)
        for mask, colour, line in ((glimpse.truth, "white", "--"), (glimpse.mask, COLOURS[1], "-")):
            if mask.any():
                padded = np.pad(mask, 1, "edge")
                axes.contour(*lattice, padded, [0.5], colors=colour, linestyles=line, linewidths=1)
        axes.set(xlim=(-0.5, columns - 0.5), ylim=(rows - 0.5, -0.5))
        axes.set_axis_off()
    return drawn.png
