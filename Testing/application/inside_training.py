"""A physicist's first training, through the panel. Slicer is restarted between the two halves."""

from pathlib import Path

import numpy as np
import psutil
import qt
import slicer

from bapmos.model.library import default_library, list_models
from bapmos.phantom.dataset import write_phantom_dataset
from support.inside import answering, click, settings, wait_until

HOME = Path(settings["home"])
DATASET, CONFIG, NAME = HOME / "Fälle 2027", HOME / "brief.toml", "Klinik Süd"

slicer.util.selectModule("BAPMOSTraining")
panel = slicer.util.getModuleWidget("BAPMOSTraining").panel
ui, row = panel.ui, panel.progressRow


def finish():
    wait_until(lambda: not row.visible, 240)
    assert not psutil.Process().children()
    return panel.statusLabel.text


def wait_for_training():
    wait_until(lambda: "left" in row.stageLabel.text or not row.visible)
    assert row.visible, panel.statusLabel.text


def check_a_mistake_gets_its_cause_and_remedy():
    assert not panel.setup.visible
    click(ui.trainButton)
    assert "Choose one that exists" in panel.statusLabel.text

    DATASET.mkdir()
    ui.datasetEdit.currentPath = str(DATASET)
    ui.nameEdit.text = NAME
    click(ui.trainButton)
    assert DATASET.name in finish()
    assert not ui.continueButton.enabled


def check_training_shows_progress_leaves_slicer_usable_and_can_be_cancelled():
    write_phantom_dataset(DATASET, 1, (64, 64, 8))
    CONFIG.write_text("input_size = 112\nepochs = 3\ncopies = 0\nlocator_steps = 4\n")
    ui.configEdit.currentPath = str(CONFIG)
    ui.deviceBox.currentIndex = ui.deviceBox.findData("cpu")
    click(ui.trainButton)
    assert not ui.trainButton.enabled
    wait_for_training()

    slicer.util.selectModule("Volumes")
    slicer.util.addVolumeFromArray(np.zeros((2, 2, 2)))
    slicer.mrmlScene.Clear()
    slicer.util.selectModule("BAPMOSTraining")
    assert row.visible

    wait_until(lambda: any(default_library().glob("*/*.pt")))
    click(row.cancelButton)
    assert "Continue goes on" in finish()
    assert not list_models(default_library())


def check_starting_again_asks_before_it_discards_anything():
    with answering(lambda dialog: dialog.button(qt.QMessageBox.No).click()):
        click(ui.trainButton)
    assert not row.visible
    assert ui.continueButton.enabled


def check_closing_slicer_stops_the_training():
    click(ui.continueButton)
    return [
        child.pid for child in wait_until(lambda: psutil.Process().children(recursive=True)[1:])
    ]


def check_after_a_restart_it_continues_into_the_library():
    click(ui.continueButton)
    assert "is trained" in finish()
    assert "Training on the CPU" in ui.summaryText.plainText
    assert "Urethra" in ui.summaryText.plainText
    [(path, card)] = list_models(default_library())
    assert path.name == NAME
    assert card.phantom
    assert not ui.continueButton.enabled

    click(ui.trainButton)
    assert "already has" in panel.statusLabel.text


def check_the_self_test_passes():
    from BAPMOSTraining import BAPMOSTrainingTest

    BAPMOSTrainingTest().runTest()
    assert len(list_models(default_library())) == 1
