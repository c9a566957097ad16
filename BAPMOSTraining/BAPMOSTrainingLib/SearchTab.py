"""Search: its strategy, budget and storage, and the trials as they come."""

from typing import TYPE_CHECKING

from slicer.i18n import tr as _

from BAPMOSTrainingLib import Tables, Wording
from BAPMOSTrainingLib.Charts import LineChart, Series
from BAPMOSTrainingLib.Curves import Curves
from BAPMOSTrainingLib.TrainingRun import SearchPlan

if TYPE_CHECKING:
    from BAPMOSTrainingLib.TrainingPanel import TrainingPanel


class SearchTab:
    def __init__(self, panel: "TrainingPanel") -> None:
        self._panel, self._ui = panel, panel.ui
        ui = panel.ui
        ui.strategyBox.addItem(_("TPE: learns from earlier trials"), "tpe")
        ui.strategyBox.addItem(_("Random"), "random")
        ui.strategyBox.addItem(_("Heuristic"), "heuristic")
        ui.strategyBox.addItem(_("Greedy"), "greedy")
        ui.budgetBox.addItem(_("trials"), "trials")
        ui.budgetBox.addItem(_("minutes"), "minutes")
        self.chart = LineChart(_("trial"))
        ui.trialsWidget.layout().insertWidget(0, self.chart, 1)
        ui.strategyBoxLabel.minimumWidth = ui.nameEditLabel.sizeHint.width()
        Tables.prepare(ui.trialTable)
        ui.storageEdit.connect("textChanged(QString)", panel.refresh)
        ui.searchButton.connect("clicked()", panel.guarded(lambda: panel.start(self.chosen())))

    def chosen(self) -> SearchPlan:
        ui = self._ui
        inTrials, budget = ui.budgetBox.currentData == "trials", ui.budgetSpin.value
        return SearchPlan(
            strategy=ui.strategyBox.currentData,
            trials=budget if inTrials else None,
            minutes=None if inTrials else budget,
            storage=ui.storageEdit.text.strip(),
            study=ui.studyEdit.text.strip(),
        )

    def fill(self, plan: SearchPlan) -> None:
        ui = self._ui
        ui.strategyBox.currentIndex = ui.strategyBox.findData(plan.strategy)
        ui.budgetBox.currentIndex = ui.budgetBox.findData("trials" if plan.trials else "minutes")
        ui.budgetSpin.value = plan.trials or plan.minutes
        ui.storageEdit.text, ui.studyEdit.text = plan.storage, plan.study
        ui.storageGroup.collapsed = not plan.storage  # Its password has to be typed again.

    def refresh(self) -> None:
        ui = self._ui
        ui.searchButton.enabled = self._panel.idle
        ui.searchForm.visible = not self._panel.job.busy
        ui.passwordEdit.enabled = ui.studyEdit.enabled = bool(ui.storageEdit.text.strip())

    def plot(self, curves: Curves) -> None:
        self._ui.trialsWidget.visible = bool(curves.trials)
        title = _("Validation MSD")
        for trial in (each for each in curves.trials if each["number"] == curves.best):
            value = Wording.number(trial["value"], 3, curves.unit)
            title = _("Best validation MSD: {value}, in trial {number}").format(
                value=value, number=curves.best
            )
        series = Series(curves.trialValues(), line=False), Series(curves.bestSoFar(), dots=False)
        self.chart.plot(title, series)
        names = list(dict.fromkeys(name for trial in curves.trials for name in trial["params"]))
        rows = [
            Tables.Row(
                [
                    str(trial["number"]),
                    Wording.trialState(trial["state"]),
                    Wording.number(trial["value"], 3),
                    Wording.number(trial["seconds"], 0, "s"),
                    *(Wording.parameter(trial["params"].get(name, "")) for name in names),
                ],
                bold=trial["number"] == curves.best,
            )
            for trial in sorted(curves.trials, key=lambda trial: -trial["number"])
        ]
        headers = [_("Trial"), _("State"), _("MSD"), _("Time"), *names]
        Tables.fill(self._ui.trialTable, headers, rows)
