"""A physicist's day, from a planning system's export to a model in the clinic.

Slicer is restarted between the two halves. BAPMOS_SCREENSHOTS names a folder for pictures.
"""

import os
import socket
import sys
from pathlib import Path
from unittest import mock

import psutil
import qt
import slicer

from bapmos.phantom.scan import make_phantom
from bapmos.worker.messages import Contours
from BAPMOSLib import EngineCommand
from BAPMOSLib.Volumes import addVolume
from BAPMOSLib.Workspace import addReference
from support import clinic_panel as clinic
from support import steered
from support.clinic_panel import agreeing, pick, typing
from support.inside import answering, click, screenshot, settings, wait, wait_until
from support.scene import dice

HOME, DATASET, NAME = Path(settings["home"]), Path(settings["dataset"]), "Klinik Süd"
LIBRARY, GATE = HOME / "models", HOME / "gate"

slicer.util.selectModule("BAPMOSTraining")
panel = slicer.util.getModuleWidget("BAPMOSTraining").panel
ui = panel.ui


def picture(name):
    if folder := os.environ.get("BAPMOS_SCREENSHOTS"):
        screenshot(Path(folder) / f"{name}.png")


def go(page):
    tabs = page.parent().parent()
    centre = tabs.tabBar().tabRect(tabs.indexOf(page)).center()
    click(tabs.tabBar(), (centre.x(), centre.y()))
    wait(0.05)


def cells(table):
    columns = range(table.columnCount)
    return [[table.item(row, c).text() for c in columns] for row in range(table.rowCount)]


def click_row(table, row, modifiers=qt.Qt.NoModifier):
    centre = table.visualItemRect(table.item(row, 0)).center()
    click(table.viewport(), (centre.x(), centre.y()), modifiers)


def finish():
    wait_until(lambda: not (panel.job.busy or panel.cases.job.busy))
    return ui.statusLabel.text


def start(button, event, gate=GATE):
    """Press `button`, for a command that `support.steered` stops at `event`."""
    real = EngineCommand.startEngine

    def startSteered(process, arguments, variables):
        assert arguments[:2] == ["-m", "bapmos"]
        real(process, steered.arguments(event, gate, *arguments[2:]), variables)

    GATE.unlink(missing_ok=True)
    with mock.patch.object(EngineCommand, "startEngine", startSteered):
        click(button)
    assert panel.job.busy, ui.statusLabel.text


def hold(button, event="Checking cases"):
    """Press `button`, and return its command's Python, which waits at `event` for `release`."""

    def arrived():
        assert panel.job.busy, ui.statusLabel.text
        return f"{panel.job.progress.stage}: {panel.job.progress.done}".startswith(event)

    start(button, event)
    wait_until(arrived)
    children = psutil.Process().children(recursive=True)
    return [child for child in children if "--events" in child.cmdline()][-1]


def release():
    GATE.touch()
    return finish()


def application_log():
    return Path(slicer.app.errorLogModel().filePath).read_text("utf-8", "replace")


def check_opening_starts_nothing():
    assert not panel.setup.visible
    assert not psutil.Process().children()
    assert not ui.unfinishedFrame.visible
    picture("empty")


def check_a_mistake_gets_its_cause_and_remedy():
    go(ui.trainPage)
    click(ui.trainButton)
    assert "Choose one under Data" in ui.statusLabel.text
    (HOME / "nothing").mkdir()
    ui.datasetEdit.text, ui.nameEdit.text = str(HOME / "nothing"), NAME
    click(ui.trainButton)
    assert "holds no usable case" in finish()
    assert not ui.unfinishedFrame.visible


def check_an_export_is_listed_with_its_problems():
    go(ui.dataPage)
    with answering(typing(DATASET)):
        click(ui.chooseButton)
    assert finish() == ""
    assert [row[2] for row in cells(ui.caseTable)] == ["left out", "train", "train"]
    assert "Patients: 2" in ui.datasetLabel.text
    assert "No contours belong" in ui.problemsText.plainText
    assert "No organ is proposed for <b>Darm</b>" in ui.problemsText.plainText
    go(ui.problemsPage)
    picture("problems")


def check_the_sites_names_are_mapped_and_stay_text():
    go(ui.namesPage)
    assert [row[0] for row in cells(ui.nameTable)] == ["<b>Darm</b>", "target"]
    assert "&lt;b&gt;Darm" in ui.nameTable.item(0, 0).toolTip()
    pick(ui.nameTable.cellWidget(0, 3), "Rectum")
    picture("names")
    click(ui.saveNamesButton)
    finish()
    assert "Prostate (2), Rectum (2)" in ui.datasetLabel.text
    assert [row[2] for row in cells(ui.nameTable)] == ["Saved", "Saved"]


def check_a_case_opens_in_the_views():
    go(ui.casesPage)
    click_row(ui.caseTable, 0)
    assert not ui.openCaseButton.enabled
    click_row(ui.caseTable, 2)
    click(ui.openCaseButton)
    assert finish() == ""
    red = slicer.app.layoutManager().sliceWidget("Red").sliceLogic()
    volume = red.GetBackgroundLayer().GetVolumeNode()
    (contours,) = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    segment = contours.GetSegmentation().GetSegmentIdBySegmentName("Prostate")
    shown = slicer.util.arrayFromSegmentBinaryLabelmap(contours, segment, volume) > 0
    assert dice(shown, make_phantom(1, (64, 64, 6))[1].masks["Prostate"]) > 0.98
    picture("data")


def check_the_time_is_estimated_for_the_choices_on_screen():
    go(ui.trainPage)
    pick(ui.deviceBox, "Processor")
    ui.optionsGroup.collapsed = False
    ui.configEdit.currentPath, ui.epochsSpin.value = settings["config"], 2
    wait(0.1)
    click(ui.agentCheckBox, (8, ui.agentCheckBox.height / 2))
    assert not ui.agentCheckBox.checked
    assert ui.policyBox.findText("ucb1") > 0
    picture("options")
    ui.optionsGroup.collapsed = True
    click(ui.estimateButton)
    assert finish() == ""
    assert ui.estimateLabel.visible
    assert "min" in ui.estimateLabel.text
    assert not LIBRARY.exists()
    picture("estimate")
    ui.epochsSpin.value = 3
    assert not ui.estimateLabel.visible


def check_running_out_of_memory_is_explained():
    start(ui.trainButton, "Training the locator", steered.NO_MEMORY)
    assert finish().startswith("Out of memory. Close other programs"), ui.statusLabel.text


def check_a_full_disk_is_explained():
    hold(ui.continueButton).rlimit(psutil.RLIMIT_FSIZE, (2**16, 2**16))
    assert "The disk is full" in release(), ui.statusLabel.text
    assert "Free some space and try again" in ui.statusLabel.text
    picture("failure")


def check_slicer_stays_usable_the_plots_are_live_and_a_kill_is_explained():
    child = hold(ui.continueButton, "Training the decoder, fold 2")
    slicer.util.selectModule("Volumes")
    slicer.mrmlScene.Clear()
    slicer.util.selectModule("BAPMOSTraining")
    assert panel.progressRow.visible
    assert len(panel.trainTab.msdChart.series) == 2
    assert panel.trainTab.lossChart.visible
    assert [x for x, _ in panel.trainTab.msdChart.series[0].points] == [1, 2, 3]
    assert list(panel.trainTab.shareChart.shares) == ["Prostate", "Rectum"]
    picture("training")
    ui.chartsWidget.repaint()
    child.kill()
    assert "stopped from outside" in finish(), ui.statusLabel.text


def check_a_cancelled_run_is_kept_until_the_user_agrees_to_lose_it():
    hold(ui.continueButton)
    click(panel.progressRow.cancelButton)
    assert finish() == "Cancelled."
    assert not psutil.Process().children()
    for button in (ui.trainButton, ui.discardButton):
        with answering(lambda dialog: dialog.reject()):
            click(button)
    assert not panel.job.busy
    assert list(LIBRARY.glob("*.checkpoint/*.pt"))


def check_the_application_log_tells_of_the_failures():
    wait_until(lambda: application_log().count("bapmos train failed") >= 4, 60)
    assert application_log().count("bapmos train failed") == 4
    return application_log()


def check_closing_slicer_stops_the_training():
    hold(ui.continueButton)
    return [child.pid for child in psutil.Process().children(recursive=True)]


def check_after_a_restart_it_offers_to_continue():
    assert not psutil.Process().children()
    assert ui.trainPage.visible
    assert NAME in ui.unfinishedLabel.text
    assert len(panel.trainTab.msdChart.series[0].points) == 3
    picture("offer")


def check_the_model_is_in_the_clinicians_list_at_once():
    hold(ui.continueButton)
    slicer.util.selectModule("BAPMOS")
    selector = clinic.panel().ui.modelSelector
    assert selector.findText(NAME) < 0
    assert "is ready" in release(), ui.statusLabel.text
    assert selector.findText(NAME) >= 0
    slicer.util.selectModule("BAPMOSTraining")
    assert "Training on the CPU" in ui.trainNotesLabel.text
    assert not ui.unfinishedFrame.visible
    picture("trained")
    click(ui.trainButton)
    assert "already has" in ui.statusLabel.text


def check_a_databases_password_goes_to_the_childs_environment_alone():
    go(ui.searchPage)
    ui.nameEdit.text, ui.storageGroup.collapsed = "Tuned", False
    with socket.create_server(("127.0.0.1", 0)) as ours:
        server = f"127.0.0.1:{ours.getsockname()[1]}"
        ui.storageEdit.text = f"postgresql://anna:{settings['password']}@{server}/trials"
        click(ui.searchButton)
        assert "Move it to Password" in ui.statusLabel.text
        ui.storageEdit.text = f"postgresql://anna@{server}/trials"
        ui.passwordEdit.text = settings["password"]
        picture("storage")
        child = hold(ui.searchButton)
        assert child.environ()["PGPASSWORD"] == settings["password"]
        assert settings["password"] not in str([child.cmdline(), os.environ.get("PGPASSWORD")])
        record = next(HOME.rglob("Unfinished.json")).read_text("utf-8")
        assert server in record
        assert settings["password"] not in record
        click(panel.progressRow.cancelButton)
        finish()
    ui.storageEdit.text, ui.storageGroup.collapsed = "", True


def check_a_search_shows_its_trials_and_its_winner_enters_the_library():
    ui.budgetSpin.value, ui.epochsSpin.value = 2, 1
    hold(ui.searchButton, "Searching: 1")
    assert [row[1] for row in cells(ui.trialTable)] == ["Running", "Complete"]
    assert "Best validation MSD" in panel.searchTab.chart.title
    picture("searching")
    assert "'Tuned' is ready" in release(), ui.statusLabel.text
    assert [row[0] for row in cells(ui.trialTable)] == ["1", "0"]
    assert "is the best of 2" in ui.searchNotesLabel.text
    picture("searched")
    expected = [NAME, f"{NAME}.report.html", "Tuned", "Tuned.report.html"]
    assert sorted(path.name for path in LIBRARY.iterdir()) == expected


def check_models_are_compared_and_an_unfair_test_says_so():
    go(ui.modelsPage)
    assert [row[0] for row in cells(ui.modelTable)] == [NAME, "Tuned"]
    assert ui.reportButton.enabled
    assert "Its own scores" in ui.scoresLabel.text
    click_row(ui.modelTable, 0, qt.Qt.ControlModifier)
    pick(ui.promptsBox, "With exact")
    click(ui.compareButton)
    assert finish() == ""
    assert "Not a fair test" in ui.scoresLabel.text
    rows = cells(ui.scoreTable)
    assert [row[:2] for row in rows[:2]] == [["Prostate", NAME], ["Prostate", "Tuned"]]
    assert float(rows[0][2]) > 0.7
    picture("models")


def check_the_worst_case_is_segmented_in_the_clinic_with_its_error():
    click_row(ui.modelTable, 0)
    click(ui.worstButton)
    assert finish() == ""
    assert slicer.util.selectedModule() == "BAPMOS"
    clinic.settle()
    work = clinic.work()
    assert work.model[0].name == NAME
    assert clinic.organ().filled
    _, truth = make_phantom(int(work.case.volume.GetName().split()[-1]), (64, 64, 6))
    (_, _, k), _ = clinic.box(truth.masks["Prostate"])
    assert dice(clinic.mask()[k], truth.masks["Prostate"][k]) > 0.7
    clinic.settle(overlay=True)
    assert work.inspector.finding(clinic.organ()).inspection.measurement.dice > 0
    picture("worst")
    slicer.util.selectModule("BAPMOSTraining")


def check_a_model_is_exported_deleted_and_imported():
    click_row(ui.modelTable, 1)
    with answering(typing(HOME / "Shared.zip")):
        click(ui.exportButton)
    with answering(agreeing("Delete 'Tuned'")):
        click(ui.deleteButton)
    assert not list(LIBRARY.glob("Tuned*"))
    with answering(typing(HOME / "Shared.zip")):
        click(ui.importButton)
    assert [row[0] for row in cells(ui.modelTable)] == [NAME, "Shared"]
    assert not ui.reportButton.enabled


def check_a_case_in_the_scene_is_added():
    go(ui.dataPage)
    assert all(row[-1].startswith("P") for row in cells(ui.caseTable)[1:])
    go(ui.addPage)
    image, truth = make_phantom(9, (64, 64, 6))
    volume = addVolume(image, "New")
    ui.volumeSelector.setCurrentNode(volume)
    ui.segmentationSelector.setCurrentNode(addReference(volume, Contours.of(truth)))
    click(ui.addCaseButton)
    wait_until(lambda: not ui.statusLabel.text.startswith("Adding"))
    assert finish().startswith("Added as"), ui.statusLabel.text
    assert "Patients: 3" in ui.datasetLabel.text
    picture("add")


def check_the_self_test_passes():
    from BAPMOSTraining import BAPMOSTrainingTest

    BAPMOSTrainingTest().runTest()
    assert ui.modelTable.rowCount == len(list(LIBRARY.glob("*/model.json"))) == 2


def check_torch_never_loaded_in_slicer():
    assert not {"torch", "torchvision"} & set(sys.modules)
    return application_log()
