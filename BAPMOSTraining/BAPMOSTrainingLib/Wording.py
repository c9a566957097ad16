"""What the training panel says."""

import re
from collections.abc import Mapping
from typing import Any

from BAPMOSLib.Translation import tr as _

MISSING = "\N{EN DASH}"


def inPanelTerms(message: str) -> str:
    """The engine names its commands and options, where the panel has buttons."""
    for pattern, words in (
        (r"run the (same )?command again", _("try again")),
        (r", or replace it \(--force\)", ""),
        (r"--force in place of --resume|--force", _("Discard")),
        (r"--resume", _("Continue")),
        (r"Run 'bapmos info' on (it|the folder)", _("Check the folder under Data")),
        (r"in names\.csv( \('bapmos names'\))?(?=\.$)", _("under Names")),
        (r"with 'bapmos names'", _("under Names")),
        (r"in the variable PGPASSWORD", _("under Password")),
    ):
        message = re.sub(pattern, words.replace("\\", r"\\"), message)
    return message


def number(value: Any, digits: int, unit: str = "") -> str:
    """A score. Models come from other sites, so anything may stand in its place."""
    return f"{value:.{digits}f} {unit}".strip() if isinstance(value, int | float) else MISSING


def parameter(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def prompts() -> Mapping[str, str]:
    """The kinds of prompt that a score can have had."""
    return {
        "none": _("With no prompt"),
        "imprecise": _("With imprecise boxes"),
        "exact": _("With exact boxes"),
    }


def trialState(state: str) -> str:
    states = {"running": _("Running"), "complete": _("Complete"), "pruned": _("Pruned")}
    return states.get(state, state)
