"""Which site models are offered, and which is chosen before the user has chosen."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from bapmos.model.card import ModelCard
from bapmos.model.library import list_models

Model = tuple[Path, ModelCard]
STOCK = "stock"
"""Stands for stock SAM where a model's folder would."""


def modelsIn(folders: Iterable[Path]) -> list[Model]:
    return list(dict(model for folder in folders for model in list_models(folder)).items())


def named(models: Sequence[Model], choice: str) -> Model | None:
    return next((model for model in models if str(model[0]) == choice), None)


def preselect(models: Sequence[Model], lastUsed: str) -> str:
    """The last choice, or else the first site model. A phantom's model is no use on a patient."""
    real = [str(path) for path, card in models if not card.phantom]
    return lastUsed if lastUsed in (STOCK, *real) else next(iter(real), STOCK)
