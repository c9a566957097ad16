"""The table of organs."""

import html
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import qt
from slicer.i18n import tr as _

from bapmos.organs import Color
from bapmos.prompts.arms import Preference
from BAPMOSLib import Wording
from BAPMOSLib.CaseState import OrganState, Review
from BAPMOSLib.Work import Work

_ROWS_SHOWN = 8


class Column(IntEnum):
    VISIBLE = 0
    LOCKED = 1
    COLOR = 2
    NAME = 3
    PROMPT = 4
    SCORES = 5
    VOLUME = 6
    REVIEW = 7
    AGENT = 8


@dataclass(frozen=True)
class _Row:
    visible: bool
    locked: bool
    color: Color
    name: str
    preference: Preference | None
    volume_cc: str
    review: Review
    keyCount: int
    noGain: bool

    @classmethod
    def of(cls, work: Work, organ: OrganState) -> "_Row":
        preference = work.model[1].preferences.get(organ.organ.name) if work.model else None
        volume = work.case.volume_cc(organ)
        return cls(
            work.case.isVisible(organ),
            organ.locked,
            organ.color,
            organ.name,
            preference,
            f"{volume:.1f}" if volume else "",
            organ.review,
            len(organ.keys),
            work.advisor.seesNoGain(organ),
        )

    def cells(self) -> tuple[tuple[Any, str], ...]:
        """Each column's content and tool tip."""
        arm = Wording.arm(self.preference.arm) if self.preference else ""
        scores = Wording.armScores(self.preference) if self.preference else []
        return (
            (self.visible, _("Show or hide")),
            (self.locked, _("Lock or unlock")),
            (self.color, _("Double-click to change the colour")),
            (self.name, _("{name}: double-click to rename").format(name=self.name)),
            (arm, _("The prompt that Suggest places")),
            (" ".join(scores), ""),
            (self.volume_cc, ""),
            (Wording.review(self.review), _("Key slices: {count}").format(count=self.keyCount)),
            (_("No gain"), _("The agent sees nothing more to gain from clicks on this slice"))
            if self.noGain
            else ("", ""),
        )


class OrganTable:
    """Calls `onClicked` and `onDoubleClicked` with a segment's ID and the column."""

    def __init__(
        self,
        table: qt.QTableWidget,
        onClicked: Callable[[str, Column], None],
        onDoubleClicked: Callable[[str, Column], None],
    ) -> None:
        self._table = table
        self._rows: list[_Row] = []
        self._ids: list[str] = []
        labels = ["", "", "", _("Organ"), _("Prompt"), _("Box, point, both"), _("cc"), _("Review")]
        table.columnCount = len(Column)
        table.setHorizontalHeaderLabels([*labels, _("Clicks")])
        table.horizontalHeaderItem(Column.SCORES).setToolTip(
            _("How each kind of prompt scored when the model was trained. Higher is better.")
        )
        table.editTriggers = qt.QAbstractItemView.NoEditTriggers
        table.focusPolicy = qt.Qt.NoFocus  # The arrow keys are for moving through slices.
        table.wordWrap = False
        rowHeight = table.fontMetrics().height() + 6
        table.verticalHeader().hide()
        table.verticalHeader().minimumSectionSize = rowHeight
        table.verticalHeader().defaultSectionSize = rowHeight
        header = table.horizontalHeader()
        header.minimumSectionSize = rowHeight
        header.highlightSections = False
        header.setSectionResizeMode(qt.QHeaderView.ResizeToContents)
        header.setSectionResizeMode(Column.NAME, qt.QHeaderView.Stretch)
        for column in (Column.VISIBLE, Column.LOCKED, Column.COLOR):
            header.setSectionResizeMode(column, qt.QHeaderView.Fixed)
            header.resizeSection(column, rowHeight + 2)
        for signal, slot in (("cellPressed", onClicked), ("cellDoubleClicked", onDoubleClicked)):
            table.connect(
                f"{signal}(int,int)", lambda row, at, slot=slot: slot(self._ids[row], Column(at))
            )

    def show(self, work: Work | None, selectedId: str) -> None:
        table = self._table
        organs = work.case.state.organs if work else ()
        rows = [_Row.of(work, organ) for organ in organs] if work else []
        self._ids = [organ.segmentId for organ in organs]
        table.rowCount = len(rows)
        for number, row in enumerate(rows):
            if [row] != self._rows[number : number + 1]:
                for column, cell in zip(Column, row.cells(), strict=True):
                    table.setItem(number, column, _item(column, *cell))
        self._rows = rows
        if selectedId in self._ids:
            table.selectRow(self._ids.index(selectedId))
        # The panel is narrow, so the agent's verdict takes the scores' place while it stands.
        verdict, model = any(row.noGain for row in rows), bool(work and work.model)
        table.setColumnHidden(Column.PROMPT, not model)
        table.setColumnHidden(Column.SCORES, verdict or not model)
        table.setColumnHidden(Column.AGENT, not verdict)
        shown = min(max(1, len(rows)), _ROWS_SHOWN) * table.verticalHeader().defaultSectionSize
        table.setFixedHeight(table.horizontalHeader().sizeHint.height() + shown + 4)


def _item(column: Column, content: Any, tip: str) -> qt.QTableWidgetItem:
    item = qt.QTableWidgetItem()
    if column is Column.COLOR:
        item.setData(qt.Qt.DecorationRole, qt.QColor.fromRgbF(*content))
    elif column is Column.LOCKED:
        icon = qt.QIcon(f":/Icons/Medium/Slicer{'Lock' if content else 'Unlock'}.png")
        item.setIcon(icon if content else qt.QIcon(icon.pixmap(32, 32, qt.QIcon.Disabled)))
    elif column is Column.VISIBLE:
        item.setIcon(qt.QIcon(f":/Icons/Small/Slicer{'Visible' if content else 'Invisible'}.png"))
    else:
        item.setText(content)
    if column is Column.VOLUME:
        item.setTextAlignment(qt.Qt.AlignRight | qt.Qt.AlignVCenter)
    if tip:
        item.setToolTip(f"<span>{html.escape(tip)}</span>")
    return item
