"""The look of every chart, and its way out as a PNG."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.figure import Figure

# Okabe and Ito's, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#555555")
_SETTINGS = {
    "text.parse_math": False,  # Organ names are the user's text, never mathematics.
    "axes.prop_cycle": f"cycler(color={COLOURS})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.formatter.useoffset": False,
    "font.size": 9,
    "legend.frameon": False,
}
_STYLE: list[Any] = ["default", _SETTINGS]


class Chart:
    """`axes` is [rows, columns]. `png` is filled in when the chart's context ends."""

    def __init__(self, rows: int, columns: int, cell_inches: tuple[float, float]) -> None:
        size = columns * cell_inches[0], rows * cell_inches[1]
        self.figure = Figure(size, layout="constrained")
        self.axes: np.ndarray = self.figure.subplots(rows, columns, squeeze=False)
        self.png = b""


@contextmanager
def chart(
    rows: int = 1, columns: int = 1, cell_inches: tuple[float, float] = (3.2, 2.4)
) -> Iterator[Chart]:
    """A grid of axes to draw on."""
    with style.context(_STYLE):
        made, stream = Chart(rows, columns, cell_inches), io.BytesIO()
        yield made
        made.figure.savefig(stream, format="png", dpi=144)
        made.png = stream.getvalue()
