"""Data: what a folder of cases holds, what is wrong with it, and what its names mean."""

from pathlib import Path
from typing import TYPE_CHECKING

import qt
import slicer
from slicer.i18n import tr as _

from bapmos.errors import BapmosError
from bapmos.files.terminology import STANDARD_NAMES
from BAPMOSTrainingLib import Tables
from BAPMOSTrainingLib.Wording import MISSING, inPanelTerms

if TYPE_CHECKING:
    from BAPMOSTrainingLib.Listing import ListedCase, Listing
    from BAPMOSTrainingLib.TrainingPanel import TrainingPanel

_FOLDER = "TrainingFolder"
"""The setting that Add to training set, in the BAPMOS module, also uses."""


class DataTab:
    def __init__(self, panel: "TrainingPanel") -> None:
        self._panel, self._ui, self._cases = panel, panel.ui, panel.cases
        self._shown: Listing | None = None
        self._adding = False
        ui, guarded = panel.ui, panel.guarded
        Tables.prepare(ui.caseTable)
        Tables.prepare(ui.nameTable)
        ui.nameTable.verticalHeader().defaultSectionSize = ui.presetBox.sizeHint.height()
        ui.datasetEdit.text = qt.QSettings().value(f"BAPMOS/{_FOLDER}", "")
        ui.volumeSelector.hideChildNodeTypes = ["vtkMRMLLabelMapVolumeNode"]
        ui.volumeSelector.setMRMLScene(slicer.mrmlScene)
        ui.segmentationSelector.setMRMLScene(slicer.mrmlScene)
        ui.datasetEdit.connect("textChanged(QString)", panel.refresh)
        ui.datasetEdit.connect("returnPressed()", guarded(self._check))
        ui.chooseButton.connect("clicked()", guarded(self._choose))
        ui.checkButton.connect("clicked()", guarded(self._check))
        ui.caseTable.connect("itemSelectionChanged()", panel.refresh)
        ui.caseTable.connect("cellDoubleClicked(int,int)", guarded(lambda *_cell: self._open()))
        ui.openCaseButton.connect("clicked()", guarded(self._open))
        ui.saveNamesButton.connect("clicked()", guarded(self._saveNames))
        ui.addCaseButton.connect("clicked()", guarded(self._add))
        self._fill(None)

    def refresh(self) -> None:
        ui, listing = self._ui, self._cases.listing
        if listing and listing.folder != Path(ui.datasetEdit.text.strip()).absolute():
            listing = None
        if listing is not self._shown:
            self._fill(listing)
        idle = not (self._cases.job.busy or self._adding)
        for widget in (ui.datasetEdit, ui.chooseButton, ui.checkButton, ui.addCaseButton):
            widget.enabled = idle
        case = self._selected()
        ui.openCaseButton.enabled = idle and bool(case and case.image)
        ui.saveNamesButton.enabled = idle and bool(listing and listing.names)

    def _fill(self, listing: "Listing | None") -> None:
        self._shown, ui = listing, self._ui
        cases, problems = (listing.cases, listing.problems) if listing else ((), ())
        hint = _("Choose the folder that holds your contoured cases, or check it again.")
        ui.datasetLabel.text = listing.summary() if listing else hint
        headers = _("Case"), _("Patient"), _("Split"), _("Organs"), _("Spacing, mm"), _("Size")
        Tables.fill(ui.caseTable, [*headers, _("In reports")], [_row(case) for case in cases])
        ui.problemsText.plainText = "\n\n".join(
            inPanelTerms(str(problem)).replace(f"{listing and listing.folder}/", "")
            for problem in problems
        )
        title = _("Problems ({count})").format(count=len(problems)) if problems else _("Problems")
        ui.dataTabs.setTabText(ui.dataTabs.indexOf(ui.problemsPage), title)
        warning = ui.dataTabs.style().standardIcon(qt.QStyle.SP_MessageBoxWarning)
        ui.dataTabs.setTabIcon(
            ui.dataTabs.indexOf(ui.problemsPage), warning if problems else qt.QIcon()
        )
        self._fillNames(listing)

    def _fillNames(self, listing: "Listing | None") -> None:
        table, names = self._ui.nameTable, listing.names if listing else ()
        states = {True: _("Saved"), False: _("Proposed")}
        rows = [Tables.Row([e.name, str(e.cases), states[e.saved], ""]) for e in names]
        Tables.fill(table, [_("In the files"), _("Cases"), _("State"), _("Organ")], rows)
        organs = dict.fromkeys(["", *STANDARD_NAMES, *(e.organ for e in names if e.organ)])
        for row, entry in enumerate(names):
            box = qt.QComboBox(table)
            box.editable = True
            box.addItems(list(organs))
            box.lineEdit().placeholderText = _("Not used")
            box.setEditText(entry.organ or "")
            table.setCellWidget(row, table.columnCount - 1, box)

    def _selected(self) -> "ListedCase | None":
        rows = Tables.selectedRows(self._ui.caseTable)
        cases = self._shown.cases if self._shown else ()
        return cases[rows[0]] if rows and rows[0] < len(cases) else None

    def _choose(self) -> None:
        from BAPMOSLib.Dialogs import chooseFolder

        if folder := chooseFolder(_("Choose the folder of cases"), _FOLDER):
            self._ui.datasetEdit.text = str(folder)
            # An empty one is the start of a new training set.
            if any(folder.iterdir()):
                self._check()

    def _check(self) -> None:
        folder = self._panel.dataset()
        qt.QSettings().setValue(f"BAPMOS/{_FOLDER}", str(folder))
        self._cases.check(folder)

    def _open(self) -> None:
        from BAPMOSTrainingLib import Clinic

        if not (case := self._selected()):
            return
        if not case.image:
            raise BapmosError(" ".join(case.problems))
        self._cases.read(case, lambda loaded: Clinic.showCase(loaded, case.name))

    def _saveNames(self) -> None:
        assert self._shown
        table = self._ui.nameTable
        boxes = (table.cellWidget(row, table.columnCount - 1) for row in range(table.rowCount))
        pairs = zip(self._shown.names, boxes, strict=True)
        self._cases.saveNames({e.name: box.currentText.strip() or None for e, box in pairs})

    def _add(self) -> None:
        from BAPMOSTrainingLib import Clinic

        def end(message: str) -> None:
            self._adding = False
            self._panel.say(message)

        def added(name: str) -> None:
            end(_("Added as {case}.").format(case=name))
            if not self._cases.job.busy:
                self._cases.check(folder)

        ui, folder = self._ui, self._panel.dataset()
        nodes = ui.volumeSelector.currentNode(), ui.segmentationSelector.currentNode()
        Clinic.addCase(folder, *nodes, added, end)
        self._adding = True
        self._panel.say(_("Adding the case…"))


def _row(case: "ListedCase") -> Tables.Row:
    facts = case.patient, case.split or _("left out"), str(len(case.organs) or ""), case.spacing
    icon = qt.QStyle.SP_MessageBoxWarning if case.image else qt.QStyle.SP_MessageBoxCritical
    lines = case.name, ", ".join(case.organs), *map(inPanelTerms, case.problems)
    return Tables.Row(
        [case.name, *facts, case.size, case.pseudonym or MISSING],
        tip="\n".join(filter(None, lines)),
        icon=icon if case.problems else None,
    )
