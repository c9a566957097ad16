"""Joins the four tabs to the commands that they run, and tells the user how those go."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from bapmos.errors import explain
from bapmos.model.library import default_library
from BAPMOSLib.ProgressRow import ProgressRow
from BAPMOSLib.SetupWidget import SetupWidget
from BAPMOSTrainingLib.Cases import Cases
from BAPMOSTrainingLib.Curves import Curves
from BAPMOSTrainingLib.DataTab import DataTab
from BAPMOSTrainingLib.Job import Job
from BAPMOSTrainingLib.ModelsTab import ModelsTab
from BAPMOSTrainingLib.RecipeForm import RecipeForm
from BAPMOSTrainingLib.SearchTab import SearchTab
from BAPMOSTrainingLib.Trainer import Trainer
from BAPMOSTrainingLib.TrainingRun import SearchPlan, datasetFolder
from BAPMOSTrainingLib.TrainTab import TrainTab
from BAPMOSTrainingLib.Unfinished import Started, Unfinished
from BAPMOSTrainingLib.Wording import inPanelTerms


class TrainingPanel:
    """Whatever needs torch is the one `job`, which goes on while other modules are shown."""

    def __init__(self, uiFile: str) -> None:
        self.widget = slicer.util.loadUI(uiFile)
        self.ui = ui = slicer.util.childWidgetVariables(self.widget)
        self._built = False
        self.setup = SetupWidget(onReady=self._onReady)
        self.widget.layout().insertWidget(0, self.setup)
        self.job = Job(self._showProgress, self.refresh)
        self.cases = Cases(Job(self._showProgress, self.refresh), self.reported)
        data = Path(qt.QStandardPaths.writableLocation(qt.QStandardPaths.AppLocalDataLocation))
        unfinished = Unfinished(data / "BAPMOS" / "Unfinished.json")
        self.trainer = Trainer(self.job, unfinished, self._plot, self._onEnded)
        self.progressRow = ProgressRow(self.job.cancel)
        self.casesRow = ProgressRow(self.cases.job.cancel)
        ui.progressWidget.layout().addWidget(self.progressRow)
        ui.dataBody.layout().insertWidget(1, self.casesRow)

        self.recipe = RecipeForm(self)
        self.dataTab, self.trainTab = DataTab(self), TrainTab(self)
        self.searchTab, self.modelsTab = SearchTab(self), ModelsTab(self)
        ui.tabs.connect("currentChanged(int)", self.reported(self._onTab))
        ui.continueButton.connect("clicked()", self.guarded(self._continue))
        ui.discardButton.connect("clicked()", self.guarded(self._discard))
        self._built = True
        self._offer()
        self._onTab()
        self._plot()
        self.say("")

    @property
    def idle(self) -> bool:
        """Whether a job can start."""
        return self.setup.ready and not self.job.busy

    def enter(self) -> None:
        """Catch up with what was installed, removed or added while another module was shown."""
        if not self.setup.ready:
            self.setup.refresh()
        self.reported(self._onTab)()

    def close(self) -> None:
        """Stop any training; it can be continued after a restart."""
        self.job.close()
        self.cases.job.close()
        # A lock that is left to Python's exit logs its release, which by then crashes Slicer.
        self.trainer.unfinished.release()

    def dataset(self) -> Path:
        return datasetFolder(self.ui.datasetEdit.text.strip())

    def say(self, message: str) -> None:
        self.ui.statusLabel.text = message and inPanelTerms(message)
        self.ui.statusLabel.visible = bool(message)
        self.refresh()

    def reported(self, slot: Callable[..., None]) -> Callable[..., None]:
        """`slot`, with what the user can put right shown in the panel."""

        def run(*arguments: Any) -> None:
            try:
                slot(*arguments)
            except Exception as error:
                if (message := explain(error)) is None:
                    raise
                self.say(message)

        return run

    def guarded(self, slot: Callable[..., None]) -> Callable[..., None]:
        """`reported`, for what the user does: that also clears the last message."""

        def run(*arguments: Any) -> None:
            self.say("")
            self.reported(slot)(*arguments)

        return run

    def start(self, search: SearchPlan | None) -> None:
        """Train or search as the form says, from the beginning."""
        started = Started(
            replace(self.recipe.chosen(), search=search), default_library().absolute()
        )
        if not self.trainer.wouldDiscard(started) or _agreesToDiscard(started):
            self.trainer.startAfresh(started, self.ui.passwordEdit.text)

    def refresh(self, *_changed: object) -> None:
        if not self._built:
            return
        ui, waiting = self.ui, self.trainer.unfinished.latest
        ui.tabs.enabled = self.setup.ready
        # While a job runs, its plots get the form's room.
        ui.recipeWidget.visible = not self.job.busy
        ui.unfinishedFrame.visible = self.idle and waiting is not None
        if waiting:
            search, training = _("The search for '{}' is unfinished."), _("'{}' is unfinished.")
            ui.unfinishedLabel.text = (search if waiting.run.search else training).format(
                waiting.run.name
            )
        for tab in (self.dataTab, self.trainTab, self.searchTab, self.modelsTab):
            tab.refresh()
        self._showProgress()

    def _showProgress(self) -> None:
        self.progressRow.display(self.job.progress, self.job.cancelling)
        self.casesRow.display(self.cases.job.progress, self.cases.job.cancelling)

    def _plot(self) -> None:
        curves = self.trainer.shown.curves if self.trainer.shown else Curves()
        self.trainTab.plot(curves)
        self.searchTab.plot(curves)
        notes = "\n".join(map(inPanelTerms, self.trainer.notes))
        searching = bool(self.trainer.shown and self.trainer.shown.run.search)
        self.ui.trainNotesLabel.text = "" if searching else notes
        self.ui.searchNotesLabel.text = notes if searching else ""

    def _onReady(self) -> None:
        self.recipe.listBackbones()
        self.refresh()

    def _onTab(self, *_index: int) -> None:
        ui = self.ui
        # Unless the others' contents are hidden, every tab is as tall as the tallest.
        bodies = ui.dataBody, ui.trainBody, ui.searchBody, ui.modelsBody
        shown = bodies[ui.tabs.currentIndex]
        for body in bodies:
            body.visible = body == shown
        if shown in (ui.trainBody, ui.searchBody):
            shown.layout().insertWidget(0, ui.recipeWidget)
        elif shown == ui.modelsBody and self.setup.ready:
            self.modelsTab.lookAround()
        self.refresh()

    def _offer(self) -> None:
        """Show the choices and the plots of the run that Continue would go on with."""
        if waiting := self.trainer.unfinished.latest:
            self.recipe.fill(waiting.run)
            if waiting.run.search:
                self.searchTab.fill(waiting.run.search)
            ui = self.ui
            ui.tabs.setCurrentWidget(ui.searchPage if waiting.run.search else ui.trainPage)

    def _continue(self) -> None:
        waiting, form = self.trainer.unfinished.latest, self.recipe.chosen()
        if not waiting:  # Another Slicer has taken it since it was offered.
            return
        run = waiting.run
        # What the model depends on is fixed. Where, and for how long, the form may change.
        if form.name == run.name:
            plan = self.searchTab.chosen()
            search = run.search and replace(run.search, trials=plan.trials, minutes=plan.minutes)
            run = replace(run, device=form.device, search=search)
        self.trainer.goOn(replace(waiting, run=run), self.ui.passwordEdit.text)
        self._offer()

    def _discard(self) -> None:
        if (waiting := self.trainer.unfinished.latest) and _agreesToDiscard(waiting):
            self.trainer.discard(waiting)
            self._offer()
            self.refresh()

    def _onEnded(self, model: Path | None, message: str) -> None:
        self.say(message)
        if slicer.util.selectedModule() != "BAPMOSTraining":
            slicer.util.showStatusMessage(self.ui.statusLabel.text, 30_000)
        if model:
            from BAPMOSTrainingLib import Clinic

            Clinic.listModelsAgain()
            self.modelsTab.lookAround(model)
            self.cases.notePseudonyms()


def _agreesToDiscard(started: Started) -> bool:
    from BAPMOSLib.Dialogs import confirm

    text = _("The work done so far on '{name}' will be lost.").format(name=started.run.name)
    return confirm(text, _("Discard it"))
