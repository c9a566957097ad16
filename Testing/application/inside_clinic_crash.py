"""Slicer is killed in mid-case, and started again."""

import os
import signal
import zlib
from pathlib import Path

import qt
import slicer

from support import clinic_panel as clinic
from support import inside

FOLDER, MODEL = Path(inside.settings["folder"]), Path(inside.settings["model"])


def summary():
    organ = clinic.organ()
    return {
        "voxels": zlib.crc32(clinic.mask().tobytes()),
        "prompts": repr(list(organ.prompts())),
        "review": organ.review.value,
        "model": str(clinic.work().case.model),
        "source": slicer.util.getNode("series").GetAttribute("BAPMOS.Source"),
    }


def check_work_reaches_the_disk_unasked():
    slicer.util.selectModule("BAPMOS")
    clinic.open_folder(FOLDER / "series", MODEL.name)
    clinic.drag((30, 55, 5), (95, 100, 5))
    clinic.settle()
    inside.press(qt.Qt.Key_A)
    autosave, state = clinic.panel().workspace.autosave, clinic.work().case.state

    def saved():
        copies = Path(inside.settings["home"]).rglob("Unsaved/*/work.1")
        return any(autosave.read(file.parent)[0].state == state for file in copies)

    inside.wait_until(saved)
    assert clinic.organ().accepted
    return {"case": summary(), "workers": [pid for pid, _memory in inside.processes()[1:]]}


def check_kill():
    os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))


def check_recovery_is_offered():
    slicer.util.selectModule("BAPMOS")
    inside.wait(0.1)
    inside.click(clinic.panel().ui.recoverButton)
    clinic.settle()
    assert not clinic.panel().ui.recoveryFrame.visible
    return summary()
