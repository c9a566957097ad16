"""Compact tables in which a user's text stays text."""

import html
from collections.abc import Sequence
from dataclasses import dataclass

import qt


@dataclass(frozen=True)
class Row:
    """`icon` is one of `QStyle`'s standard ones, and stands before the first cell."""

    cells: Sequence[str]
    tip: str = ""
    bold: bool = False
    icon: int | None = None


def prepare(table: qt.QTableWidget) -> None:
    """Read-only, with rows as tall as their text."""
    table.editTriggers = qt.QAbstractItemView.NoEditTriggers
    table.selectionBehavior = qt.QAbstractItemView.SelectRows
    table.horizontalScrollMode = qt.QAbstractItemView.ScrollPerPixel
    table.wordWrap = table.tabKeyNavigation = False
    table.textElideMode = qt.Qt.ElideMiddle
    rows, columns = table.verticalHeader(), table.horizontalHeader()
    rows.hide()
    rows.minimumSectionSize = table.fontMetrics().height() + 6
    rows.defaultSectionSize = rows.minimumSectionSize
    columns.highlightSections, columns.stretchLastSection = False, True
    columns.defaultAlignment = qt.Qt.AlignLeft | qt.Qt.AlignVCenter
    columns.minimumSectionSize = rows.minimumSectionSize


def fill(table: qt.QTableWidget, headers: Sequence[str], rows: Sequence[Row]) -> None:
    """Replace the contents. The selection and the scroll position stay."""
    table.columnCount, table.rowCount = len(headers), len(rows)
    table.setHorizontalHeaderLabels(list(headers))
    bold = qt.QFont(table.font)
    bold.setBold(True)
    for number, row in enumerate(rows):
        for column, text in enumerate(row.cells):
            item = qt.QTableWidgetItem(text)
            item.setToolTip(plainTip(row.tip or text))
            if row.bold:
                item.setFont(bold)
            if row.icon is not None and column == 0:
                item.setIcon(table.style().standardIcon(row.icon))
            table.setItem(number, column, item)
    widest = 9 * table.fontMetrics().height()
    for column in range(len(headers)):
        table.resizeColumnToContents(column)
        table.setColumnWidth(column, min(widest, table.columnWidth(column)))


def selectedRows(table: qt.QTableWidget) -> list[int]:
    return sorted({item.row() for item in table.selectedItems()})


def plainTip(text: str) -> str:
    """Qt takes a tool tip for markup if it looks like some."""
    return f"<p style='white-space: pre-wrap'>{html.escape(text)}</p>" if text else ""
