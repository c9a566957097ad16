"""The first run and the child processes, inside Slicer. pip installs into a scratch prefix."""

import os
import sys
from pathlib import Path
from unittest import mock

import psutil
import slicer
from packaging.requirements import Requirement

from BAPMOSLib.EngineCommand import EngineCommand
from BAPMOSLib.Installer import Installer
from BAPMOSLib.SetupWidget import SetupWidget
from support.inside import click, settings, wait, wait_until
from support.wheels import build_wheel, installed, site_packages

HOME = Path(settings["home"])
PREFIX, WHEELS, SCRIPTS = HOME / "prefix", HOME / "Pakete für Ärzte 包", HOME / "scripts"
NOT_BUNDLED = {
    *("filelock", "huggingface_hub", "matplotlib", "platformdirs", "safetensors"),
    *("segment_anything", "skimage", "torch", "torchvision", "tqdm"),
}

SCRIPTS.mkdir()
sys.path.append(str(site_packages(PREFIX)))
os.environ["PIP_PREFIX"] = str(PREFIX)
os.environ["PYTHONPATH"] += os.pathsep + os.pathsep.join(map(str, [site_packages(PREFIX), SCRIPTS]))


def children():
    return psutil.Process().children(recursive=True)


def shown(*requirements):
    """A widget that needs `requirements`, its installer, and its calls of `onReady`."""
    installer, calls = Installer([Requirement(each) for each in requirements]), []
    widget = SetupWidget(onReady=lambda: calls.append(True), installer=installer)
    widget.show()
    widget.offlineGroup.collapsed = False
    wait(0.05)
    return widget, installer, calls


def install(button, installer):
    click(button)
    wait_until(lambda: installer.progress is None)


def run_script(source, *arguments, cancel=False):
    (SCRIPTS / "child.py").write_text(f"import json, os, sys\n{source}", encoding="utf-8")
    progress, outcomes = [], []
    command = EngineCommand(arguments, progress.append, outcomes.append, module="child")
    command.start()
    if cancel:
        command.cancel()
    wait_until(lambda: outcomes)
    wait(0.05)
    assert len(outcomes) == 1
    assert not children()
    return progress, outcomes[0]


def check_both_panels_open_with_nothing_installed_and_start_nothing():
    assert not NOT_BUNDLED & set(sys.modules)
    sys.modules.update(dict.fromkeys(NOT_BUNDLED))  # None makes an import fail.
    try:
        for module in ("BAPMOS", "BAPMOSTraining"):
            slicer.util.selectModule(module)
            wait(0.2)
            setup = slicer.util.getModuleWidget(module).panel.setup
            assert setup.visible, module
            assert "375 MB" in setup.needsLabel.text
    finally:
        for name in NOT_BUNDLED:
            del sys.modules[name]
    assert not slicer.util.getModuleWidget("BAPMOSTraining").panel.ui.trainButton.enabled
    assert not children()


def check_behind_a_firewall_the_weights_come_from_a_file():
    panel = slicer.util.getModuleWidget("BAPMOSTraining").panel
    setup = panel.setup

    def attempt(button):
        click(button)
        wait_until(lambda: not setup.progressRow.visible)
        return setup.problemLabel.text

    assert "choose it under 'No internet'" in attempt(setup.downloadButton)
    setup.offlineGroup.collapsed = False
    assert "Choose SAM's weights file" in attempt(setup.filesButton)
    setup.weightsEdit.currentPath = settings["weights"]
    assert attempt(setup.filesButton) == ""
    assert setup.ready
    assert not setup.visible
    assert slicer.util.getModuleWidget("BAPMOS").panel.setup.ready
    assert panel.ui.trainButton.enabled


def check_packages_come_from_a_folder_of_wheels():
    widget, installer, calls = shown("wanted", "numpy")
    assert "wanted" in widget.needsLabel.text
    assert "numpy" not in widget.needsLabel.text
    install(widget.filesButton, installer)
    assert "Choose the folder" in widget.problemLabel.text

    build_wheel(WHEELS, "wanted", requires=["helper"])
    widget.wheelsEdit.currentPath = str(WHEELS)
    install(widget.filesButton, installer)
    assert "No wheel of helper" in widget.problemLabel.text
    assert widget.problemLabel.visible
    assert not calls

    build_wheel(WHEELS, "helper")
    install(widget.filesButton, installer)
    assert installed(PREFIX) == {"wanted-1.0", "helper-1.0"}
    assert widget.ready
    assert not widget.visible
    assert calls == [True]


def check_a_download_can_be_cancelled_and_started_again():
    os.environ.update(PIP_NO_INDEX="1", PIP_FIND_LINKS=WHEELS.as_uri())
    build_wheel(WHEELS, "later")
    widget, installer, _ = shown("later")
    other = SetupWidget(installer=installer)
    os.mkfifo(HOME / "endless")  # pip waits for its settings, and so cannot finish first.
    with mock.patch.dict(os.environ, PIP_CONFIG_FILE=str(HOME / "endless")):
        click(widget.downloadButton)
    assert not other.downloadButton.enabled
    install(widget.progressRow.cancelButton, installer)
    assert "Cancelled" in widget.problemLabel.text
    assert "later-1.0" not in installed(PREFIX)
    assert not children()

    install(widget.downloadButton, installer)
    assert widget.ready
    assert other.ready


def check_torch_is_left_to_the_pytorch_extension():
    widget, installer, _ = shown("torch>=999")
    assert "PyTorch" in widget.needsLabel.text
    if not hasattr(slicer.modules, "pytorchutils"):
        install(widget.downloadButton, installer)
        assert "Extensions Manager" in widget.problemLabel.text
    widget.close()


def check_events_survive_stray_output_and_any_alphabet():
    progress, outcome = run_script(
        "os.write(1, b'Zugriff verweigert f\\xfcr\\n[1]\\n'); os.write(2, b'\\xfc\\n')\n"
        "line = json.dumps({'event': 'progress', 'stage': 'Größe', 'done': 1, 'total': 2},"
        " ensure_ascii=False).encode() + b'\\n'\n"
        "import time\n"
        "for byte in line: os.write(1, bytes([byte])); time.sleep(0.002)\n"
        "print(json.dumps({'event': 'done', 'model': sys.argv[1]}, ensure_ascii=False))",
        str(WHEELS),
    )
    assert [(each.stage, each.done, each.total) for each in progress] == [("Größe", 1, 2)]
    assert outcome.result == {"model": str(WHEELS)}


def check_a_child_that_dies_leaves_a_cause_and_a_remedy():
    for source, expected in (
        ("import psutil; psutil.Process().kill()", "memory ran out"),
        ("os.write(2, b'what():  std::bad_alloc\\n'); 1 / 0", "Out of memory"),
        ("import absent", "No module named 'absent'"),
        ("1 / 0", "ZeroDivisionError"),
    ):
        assert expected in run_script(source)[1].error


def check_a_cancel_closes_the_childs_input():
    _, outcome = run_script("sys.stdin.read()", cancel=True)
    assert outcome.cancelled
    assert outcome.error is None


def check_a_python_that_cannot_start_is_reported():
    path, os.environ["PATH"] = os.environ["PATH"], str(HOME)
    try:
        assert "did not start" in run_script("")[1].error
    finally:
        os.environ["PATH"] = path


def check_torch_never_loaded_in_slicer():
    assert not {"torch", "torchvision"} & set(sys.modules)
