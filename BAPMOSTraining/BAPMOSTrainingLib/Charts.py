"""Small live plots. They are painted only when they change, and only while they are seen."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import qt

_COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
"""Okabe and Ito's, which colour-blind users can tell apart."""
_MOST_DOTS = 40
_GAP = 6


@dataclass(frozen=True)
class Series:
    points: Sequence[tuple[float, float]]
    line: bool = True
    dots: bool = True


class _Chart(qt.QWidget):
    def paintEvent(self, _event: qt.QPaintEvent) -> None:
        painter = qt.QPainter(self)
        try:
            painter.setPen(self.palette.color(qt.QPalette.WindowText))
            self._paint(painter, self.fontMetrics().height())
        finally:
            painter.end()

    def _paint(self, painter: qt.QPainter, em: int) -> None:
        raise NotImplementedError

    def _widthOf(self, text: str) -> int:
        return self.fontMetrics().size(0, text).width()


class LineChart(_Chart):
    """Values by a whole number, such as the epoch."""

    def __init__(self, xLabel: str) -> None:
        super().__init__()
        self._xLabel, self.title = xLabel, ""
        self.series: Sequence[Series] = ()
        self.minimumHeight = 7 * self.fontMetrics().height()
        self.setSizePolicy(qt.QSizePolicy.Expanding, qt.QSizePolicy.Expanding)

    def plot(self, title: str, series: Sequence[Series]) -> None:
        self.title, self.series = title, series
        self.accessibleName = title
        self.update()

    def _paint(self, painter: qt.QPainter, em: int) -> None:
        points = [point for each in self.series for point in each.points]
        xs, ys = zip(*points, strict=True) if points else ((1,), (0, 1))
        first, last = min(xs), max(*xs, min(xs) + 1)
        ticks = _ticks(min(ys), max(ys))
        labels = [f"{tick:g}" if points else "" for tick in ticks]
        left = max(map(self._widthOf, labels)) + _GAP
        area = qt.QRectF(left, 1.5 * em, self.width - left - _GAP, self.height - 2.5 * em - 2)

        def at(x: float, y: float) -> qt.QPointF:
            across, up = (x - first) / (last - first), (y - ticks[0]) / (ticks[-1] - ticks[0])
            return qt.QPointF(left + across * area.width(), area.bottom() - up * area.height())

        painter.fillRect(area, self.palette.color(qt.QPalette.Base))
        _write(painter, qt.QRectF(left, 0, area.width(), em), qt.Qt.AlignLeft, self.title)
        below = qt.QRectF(left, area.bottom() + 2, area.width(), em)
        _write(painter, below, qt.Qt.AlignHCenter, self._xLabel)
        _write(painter, below, qt.Qt.AlignLeft, f"{first:g}")
        _write(painter, below, qt.Qt.AlignRight, f"{last:g}")
        for tick, label in zip(ticks, labels, strict=True):
            y = round(at(first, tick).y())
            _write(painter, qt.QRectF(0, y - em / 2, left - _GAP, em), qt.Qt.AlignRight, label)
            painter.fillRect(qt.QRectF(left, y, area.width(), 1), qt.QColor(128, 128, 128, 70))
        painter.setRenderHint(qt.QPainter.Antialiasing)
        for number, each in enumerate(self.series):
            color = qt.QColor(_COLORS[number % len(_COLORS)])
            _trace(painter, [at(*point) for point in each.points], each, color)


class ShareChart(_Chart):
    """A bar for each row, divided among the `parts`."""

    def __init__(self, title: str, parts: Sequence[str]) -> None:
        super().__init__()
        self._title, self._parts = title, parts
        self.shares: Mapping[str, Sequence[float]] = {}

    def plot(self, shares: Mapping[str, Sequence[float]]) -> None:
        self.shares = shares
        self.setFixedHeight((len(shares) + 1) * (self.fontMetrics().height() + 2))
        self.setVisible(bool(shares))
        self.update()

    def _paint(self, painter: qt.QPainter, em: int) -> None:
        _write(painter, qt.QRectF(0, 0, self.width, em), qt.Qt.AlignLeft, self._title)
        x = self.width - sum(self._widthOf(part) + 1.5 * em for part in self._parts)
        for part, color in zip(self._parts, _COLORS, strict=False):
            painter.fillRect(qt.QRectF(x, 0.2 * em, 0.6 * em, 0.6 * em), qt.QColor(color))
            _write(painter, qt.QRectF(x + 0.8 * em, 0, self.width, em), qt.Qt.AlignLeft, part)
            x += self._widthOf(part) + 1.5 * em
        left = min(self.width // 3, max(map(self._widthOf, self.shares), default=0)) + _GAP
        for row, (name, shares) in enumerate(self.shares.items(), 1):
            x, y = left, row * (em + 2)
            painter.setPen(self.palette.color(qt.QPalette.WindowText))
            _write(painter, qt.QRectF(0, y, left - 2, em), qt.Qt.AlignLeft, name)
            for share, color in zip(shares, _COLORS, strict=False):
                bar = qt.QRectF(x, y, share * (self.width - left - _GAP), em)
                painter.fillRect(bar, qt.QColor(color))
                painter.setPen(qt.QColor("white" if color == _COLORS[0] else "black"))
                if bar.width() > self._widthOf("100%"):
                    _write(painter, bar, qt.Qt.AlignHCenter, f"{share:.0%}")
                x += bar.width()


def _write(painter: qt.QPainter, box: qt.QRectF, alignment: int, text: str) -> None:
    painter.drawText(box, int(alignment) | int(qt.Qt.AlignVCenter), text)


def _trace(painter: qt.QPainter, points: list[qt.QPointF], how: Series, color: qt.QColor) -> None:
    painter.setPen(qt.QPen(qt.QBrush(color), 1.5))
    painter.setBrush(qt.QBrush(color))
    for start, end in pairwise(points) if how.line else ():
        painter.drawLine(start, end)
    if how.dots and (len(points) <= _MOST_DOTS or not how.line):
        for point in points:
            painter.drawEllipse(point, 2.0, 2.0)


def _ticks(low: float, high: float) -> list[float]:
    """Two to four round values that enclose the range."""
    span = (high - low) or abs(high) or 1
    power = 10 ** math.floor(math.log10(span / 2))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= span / 2)
    start = math.floor(low / step)
    return [n * step for n in range(start, max(start + 1, math.ceil(high / step)) + 1)]
