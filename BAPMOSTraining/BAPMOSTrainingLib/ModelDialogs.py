"""The questions that moving models in and out of the library needs answered.

`BAPMOSLib.Dialogs` is slow to import, so that waits until a button is pressed.
"""

from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from bapmos.errors import BapmosError
from bapmos.model import library
from bapmos.model.card import CARD_FILE


def importModel() -> Path | None:
    """Returns the new model. Another name is asked for only if its own will not do."""
    from BAPMOSLib import Dialogs

    kinds = _("Site models") + f" (*.zip {CARD_FILE})"
    if not (file := _chooseFile(_("Import a model"), kinds)):
        return None
    source, folder = file.parent if file.name == CARD_FILE else file, library.default_library()
    name: str | None = source.name.removesuffix(".zip")
    try:
        library.new_model(folder, name or "")
    except BapmosError:
        name = Dialogs.askName(_("The model needs another name"), name or "")
    return None if name is None else library.import_model(source, folder.absolute(), name.strip())


def exportModel(model: Path) -> str:
    """Returns what to tell the user."""
    kinds = _("Site models") + " (*.zip)"
    if not (file := _chooseFile(_("Export the model"), kinds, f"{model.name}.zip")):
        return ""
    library.export_model(model, file, overwrite=True)  # The dialog has asked.
    return _("Exported to {path}, without the report, which shows patients.").format(path=file)


def deleteModel(model: Path) -> bool:
    from BAPMOSLib import Dialogs

    text = _("Delete '{name}' and its report, for everyone who uses this library?")
    if agreed := Dialogs.confirm(text.format(name=model.name), _("Delete")):
        library.delete_model(model)
    return agreed


def chooseLibrary() -> None:
    from BAPMOSLib import Dialogs

    if folder := Dialogs.chooseFolder(_("Choose the library's folder"), "Library"):
        library.choose_library(folder)


def openReport(model: Path) -> None:
    report = library.report_file(model)
    if not qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(report))):
        raise BapmosError(_("No browser was found. Open {path} in one.").format(path=report))


def _chooseFile(title: str, kinds: str, saveAs: str = "") -> Path | None:
    dialog = qt.QFileDialog(slicer.util.mainWindow(), title, str(Path.home()), kinds)
    if saveAs:
        dialog.acceptMode, dialog.defaultSuffix = qt.QFileDialog.AcceptSave, "zip"
        dialog.selectFile(saveAs)
    else:
        dialog.fileMode = qt.QFileDialog.ExistingFile
    file = Path(dialog.selectedFiles()[0]) if dialog.exec_() else None
    dialog.deleteLater()
    return file
