"""Each frequent action's button and key, from one list."""

import html
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import qt
import slicer


@dataclass(frozen=True)
class Action:
    keys: tuple[str, ...]
    description: str
    run: Callable[[], None]
    button: qt.QAbstractButton | None = None


class Keys:
    """The keys work only between `install` and `uninstall`, since other modules use them too."""

    def __init__(self, actions: Sequence[Action], label: qt.QLabel) -> None:
        self._actions = actions
        self._shortcuts: list[qt.QShortcut] = []
        rows = []
        for action in actions:
            keys = (qt.QKeySequence(k).toString(qt.QKeySequence.NativeText) for k in action.keys)
            shown = html.escape(", ".join(keys))
            rows.append(
                f"<tr><td><b>{shown}</b>&nbsp;&nbsp;</td><td>{action.description}</td></tr>"
            )
            if button := action.button:
                button.connect("clicked()", action.run)
                button.toolTip = f"{button.toolTip or action.description} <b>[{shown}]</b>"
        label.text = f"<table>{''.join(rows)}</table>"

    def install(self) -> None:
        self.uninstall()
        for action in self._actions:
            for key in action.keys:
                shortcut = qt.QShortcut(qt.QKeySequence(key), slicer.util.mainWindow())
                shortcut.connect("activated()", action.run)
                self._shortcuts.append(shortcut)

    def uninstall(self) -> None:
        for shortcut in self._shortcuts:
            shortcut.enabled = False
            shortcut.deleteLater()
        self._shortcuts = []
