"""Models: the library, and how its models compare."""

import os
from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

import qt
import slicer
from slicer.i18n import tr as _

from bapmos.errors import BapmosError
from bapmos.model import library
from bapmos.model.card import CARD_FILE, ModelCard
from BAPMOSLib.EngineCommand import Outcome
from BAPMOSTrainingLib import ModelDialogs, Scores, Tables, Wording
from BAPMOSTrainingLib.Job import succeeded
from BAPMOSTrainingLib.Scores import Comparison

if TYPE_CHECKING:
    from bapmos.worker.messages import LoadedCase
    from BAPMOSTrainingLib.Listing import Listing
    from BAPMOSTrainingLib.TrainingPanel import TrainingPanel


class ModelsTab:
    def __init__(self, panel: "TrainingPanel") -> None:
        self._panel, self._ui = panel, panel.ui
        self._models: dict[Path, ModelCard] = {}
        self._comparison: Comparison | None = None
        ui = panel.ui
        Tables.prepare(ui.modelTable)
        Tables.prepare(ui.scoreTable)
        for kind, text in Wording.prompts().items():
            ui.promptsBox.addItem(text, kind)
        ui.libraryButton.enabled = not os.environ.get(library.LIBRARY_VARIABLE)
        ui.modelTable.connect("itemSelectionChanged()", panel.refresh)
        ui.promptsBox.connect("currentIndexChanged(int)", panel.refresh)
        for button, slot in (
            (ui.reportButton, lambda: ModelDialogs.openReport(self._one())),
            (ui.compareButton, lambda: self._compare(list(self._selected()))),
            (ui.worstButton, self._openWorst),
            (ui.importButton, lambda: self._changed(ModelDialogs.importModel())),
            (ui.exportButton, lambda: panel.say(ModelDialogs.exportModel(self._one()))),
            (ui.deleteButton, self._delete),
            (ui.libraryButton, self._chooseLibrary),
        ):
            button.connect("clicked()", panel.guarded(slot))

    def lookAround(self, select: Path | None = None) -> None:
        """List the library again. Colleagues may share it."""
        table, folder = self._ui.modelTable, library.default_library().absolute()
        wanted = [select] if select else list(self._selected())
        table.clearSelection()
        self._models = dict(library.list_models(folder))
        rows = [_row(path, card) for path, card in self._models.items()]
        Tables.fill(table, [_("Model"), _("Saved"), _("Patients"), _("Organs")], rows)
        for row in [n for n, path in enumerate(self._models) if path in wanted] or [0] * bool(rows):
            table.setRangeSelected(qt.QTableWidgetSelectionRange(row, 0, row, 3), True)
        self._ui.libraryEdit.text = str(folder)
        self._panel.refresh()

    def refresh(self) -> None:
        ui, selected, idle = self._ui, self._selected(), self._panel.idle
        one = len(selected) == 1
        ui.reportButton.enabled = one and library.report_file(self._one()).exists()
        ui.compareButton.enabled, ui.worstButton.enabled = idle and bool(selected), idle and one
        ui.exportButton.enabled = ui.deleteButton.enabled = one
        comparison = self._covering(list(selected))
        scores = {m: comparison.scores[m] if comparison else c.scores for m, c in selected.items()}
        fair = bool(comparison and comparison.heldOut)
        rows = Scores.rows(scores, ui.promptsBox.currentData, ranked=fair)
        caption = comparison.caption() if comparison else Scores.ownCaption([*selected.values()])
        ui.scoresLabel.text = caption if self._models else _("Train or import a model.")
        ui.scoresLabel.styleSheet = "font-weight: bold" if comparison and not fair else ""
        headers = [_("Organ"), _("Model"), _("Dice"), _("MSD"), _("HD95"), _("Missed")]
        Tables.fill(ui.scoreTable, headers, [Tables.Row(r.cells, bold=r.best) for r in rows])
        ui.scoreTable.setColumnHidden(1, len(selected) < 2)

    def _selected(self) -> dict[Path, ModelCard]:
        models = list(self._models.items())
        return dict(models[row] for row in Tables.selectedRows(self._ui.modelTable))

    def _one(self) -> Path:
        return next(iter(self._selected()))

    def _covering(self, models: list[Path]) -> Comparison | None:
        dataset = Path(self._ui.datasetEdit.text.strip()).absolute()
        comparison = self._comparison
        return comparison if comparison and comparison.covers(dataset, models) else None

    def _changed(self, model: Path | None) -> None:
        if model:
            self._comparison = None  # Another model may now have a compared one's name.
            self.lookAround(model)

    def _delete(self) -> None:
        if ModelDialogs.deleteModel(model := self._one()):
            self._changed(model)

    def _chooseLibrary(self) -> None:
        ModelDialogs.chooseLibrary()
        self.lookAround()

    def _compare(self, models: list[Path], then: Callable[[], None] = lambda: None) -> None:
        def finish(outcome: Outcome) -> None:
            if succeeded(outcome):
                self._comparison = Comparison.fromJson(dataset, outcome.result)
                then()

        dataset, device = self._panel.dataset(), self._ui.deviceBox.currentData
        arguments = ["score", str(dataset), *map(str, models), f"--device={device}"]
        self._panel.job.start(_("Scoring"), arguments, self._panel.reported(finish))

    def _openWorst(self) -> None:
        from BAPMOSTrainingLib import Clinic

        def find() -> None:
            assert self._comparison
            self._panel.cases.withListing(self._comparison.dataset, read)

        def read(listing: "Listing") -> None:
            assert self._comparison
            case = listing.find(self._comparison.worst[model])
            self._panel.cases.read(case, lambda loaded: show(loaded, case.name))

        def show(loaded: "LoadedCase", name: str) -> None:
            # Scoring takes a while, and whoever has gone to another module is not torn from it.
            if slicer.util.selectedModule() != "BAPMOSTraining":
                raise BapmosError(_("The worst case is found. Press Worst case to open it."))
            Clinic.showErrors(loaded, name, model)

        model = self._one()
        if self._covering([model]):
            find()
        else:
            self._compare([model], find)


def _row(path: Path, card: ModelCard) -> Tables.Row:
    name = _("{name} (phantoms only)").format(name=path.name) if card.phantom else path.name
    saved = date.fromtimestamp((path / CARD_FILE).stat().st_mtime).isoformat()
    organs = ", ".join(organ.name for organ in card.organs)
    return Tables.Row([name, saved, Scores.patientCount(card), organs])
