"""The folder in which a site keeps its models."""

import contextlib
import os
from pathlib import Path

from bapmos.errors import BapmosError
from bapmos.model.card import CARD_FILE, ModelCard, read_card


def default_library() -> Path:
    """A folder of the user's that outlasts Slicer's upgrades. BAPMOS_MODELS overrides it."""
    if chosen := os.environ.get("BAPMOS_MODELS"):
        return Path(chosen)
    import platformdirs  # Slicer imports this module before anything is installed.

    return platformdirs.user_data_path("bapmos", appauthor=False) / "models"


def report_file(model: Path) -> Path:
    """Where a model's report is kept: beside it, since a model is shared and holds no picture."""
    model = Path(model).resolve()
    return model.with_name(f"{model.name}.report.html")


def list_models(folder: Path) -> list[tuple[Path, ModelCard]]:
    """The readable site models directly inside `folder`, by name."""
    models = []
    for path in sorted(Path(folder).glob(f"*/{CARD_FILE}")):
        with contextlib.suppress(BapmosError, OSError):
            models.append((path.parent, read_card(path.parent)))
    return models
