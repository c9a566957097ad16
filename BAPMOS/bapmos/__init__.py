"""Contour organs on ultrasound with SAM and bandit-chosen prompts.

The names below are the Python API. Each loads on first use, so importing this loads no torch.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "errors": ["BapmosError"],
    "geometry.grid": ["Grid"],
    "geometry.image": ["Image", "Segmentation"],
    "prompts.drawn": ["Box", "Contour", "Point"],
    "files.images": ["read_image", "write_image"],
    "files.labels": ["read_segmentation"],
    "files.export": ["write_segmentation"],
    "datasets.adding": ["add_case"],
    "datasets.dataset": ["open_dataset"],
    "metrics.evaluation": ["evaluate", "evaluate_slices"],
    "metrics.boundary_error": ["measure_error", "missed_and_added"],
    "pictures.contours": ["save_picture"],
    "phantom.scan": ["make_phantom"],
    "phantom.dataset": ["write_phantom_dataset"],
    "model.card": ["read_card"],
    "segmenting.segmenter": ["Segmenter"],
    "training.settings": ["preset"],
    "training.run": ["train"],
    "searching.run": ["search"],
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'bapmos' has no attribute '{name}'")
    return getattr(import_module(f"bapmos.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_MODULES)
