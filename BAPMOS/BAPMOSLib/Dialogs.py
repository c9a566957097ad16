"""The questions that opening and exporting a case need answered."""

from dataclasses import replace
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from bapmos.errors import BapmosError
from bapmos.files.endings import DICOM, SEGMENTS, ending
from BAPMOSLib import Handover
from BAPMOSLib.Case import Case
from BAPMOSLib.Work import Work
from BAPMOSLib.Workspace import Workspace

_IMAGES = "*.nrrd *.nhdr *.nii *.nii.gz *.mha *.mhd *.png *.dcm"


def chooseFolder(title: str, setting: str) -> Path | None:
    """Starts where the user went last time for this `setting`."""
    dialog = _dialog(title, setting)
    dialog.fileMode = qt.QFileDialog.Directory
    return _answer(dialog, setting)


def chooseImage() -> Path | None:
    dialog = _dialog(_("Open an image"), "CaseFolder")
    dialog.fileMode = qt.QFileDialog.ExistingFile
    dialog.setNameFilters([_("Images") + f" ({_IMAGES})", _("All files") + " (*)"])
    return _answer(dialog, "CaseFolder")


def confirm(text: str, button: str) -> bool:
    box = qt.QMessageBox(slicer.util.mainWindow())
    box.windowTitle, box.textFormat, box.text = _("BAPMOS"), qt.Qt.PlainText, text
    box.standardButtons = qt.QMessageBox.Ok | qt.QMessageBox.Cancel
    box.button(qt.QMessageBox.Ok).text = button
    box.setDefaultButton(qt.QMessageBox.Cancel)
    box.deleteLater()
    return box.exec_() == qt.QMessageBox.Ok


def askName(title: str, name: str = "") -> str | None:
    dialog = qt.QInputDialog(slicer.util.mainWindow())
    dialog.windowTitle = title
    dialog.setLabelText(_("Name:"))
    dialog.setTextValue(name)
    answer = dialog.textValue() if dialog.exec_() else None
    dialog.deleteLater()
    return answer


def export(workspace: Workspace, work: Work) -> None:
    case = work.case
    if not (path := _exportPath(case)):
        return
    replacing = path.exists()
    if replacing and not confirm(_("{path} already exists.").format(path=path), _("Replace it")):
        return
    originals = None
    if Handover.needsOriginals(case, path):
        title = _("A structure set refers to the original images. Choose their DICOM folder")
        if not (originals := chooseFolder(title, "CaseFolder")):
            return
    # Asked last, since contours that were still following may have changed meanwhile.
    if names := Handover.unaccepted(case):
        text = _("Not accepted yet: {organs}.").format(organs=", ".join(names))
        if not confirm(text, _("Export anyway")):
            return
    if work.margins.busy:
        raise BapmosError(_("A margin is still catching up with its organ. Export in a moment."))
    workspace.run(
        Handover.export(case, path, replacing, originals),
        _("Exporting"),
        lambda _nothing: workspace.say(_("Exported to {path}").format(path=path)),
    )


def addToTrainingSet(workspace: Workspace, case: Case) -> None:
    organs = ", ".join(organ.name for organ in Handover.trainable(case))
    if not (folder := chooseFolder(_("Choose the training set's folder"), "TrainingFolder")):
        return
    request, doing = Handover.addToTrainingSet(case, folder), _("Adding to the training set")

    def report(name: str) -> None:
        added = _("Added {organs} to the training set, as {case}.")
        workspace.say(added.format(organs=organs, case=name))

    def askToReplace(message: str) -> None:
        if "--force" not in message:
            workspace.say(message)
        elif confirm(_("The training set already has this scan."), _("Replace its contours")):
            workspace.run(replace(request, overwrite=True), doing, report)

    workspace.run(request, doing, report, askToReplace)


def _exportPath(case: Case) -> Path | None:
    Handover.contoured(case)
    formats = {
        _("Slicer segmentation") + f" (*{SEGMENTS})": SEGMENTS,
        _("Label map") + " (*.nii.gz)": ".nii.gz",
    }
    dicom = {_("DICOM structure set") + f" (*{DICOM})": DICOM}
    formats = dicom | formats if Handover.hasDicomSource(case) else formats | dicom
    dialog = _dialog(_("Export the contours"), "ExportFolder")
    dialog.acceptMode = qt.QFileDialog.AcceptSave
    dialog.setOption(qt.QFileDialog.DontConfirmOverwrite)  # The ending may yet be added.
    dialog.setNameFilters(list(formats))
    dialog.selectFile(slicer.app.coreIOManager().forceFileNameValidCharacters(case.node.GetName()))
    path = _answer(dialog, "ExportFolder")
    if path and not ending(path):
        return path.with_name(path.name + formats[dialog.selectedNameFilter()])
    return path


def _dialog(title: str, setting: str) -> qt.QFileDialog:
    start = qt.QSettings().value(f"BAPMOS/{setting}", str(Path.home()))
    return qt.QFileDialog(slicer.util.mainWindow(), title, start)


def _answer(dialog: qt.QFileDialog, setting: str) -> Path | None:
    path = Path(dialog.selectedFiles()[0]) if dialog.exec_() else None
    dialog.deleteLater()
    if path:
        qt.QSettings().setValue(f"BAPMOS/{setting}", str(path if path.is_dir() else path.parent))
    return path
