"""Several site models on the same patients, with the same prompts."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any

from bapmos.datasets.dataset import Case, Dataset
from bapmos.datasets.pseudonyms import pseudonyms
from bapmos.errors import BapmosError
from bapmos.metrics.evaluation import evaluate
from bapmos.model.card import read_card
from bapmos.progress import Reporter, counted, ignore
from bapmos.segmenting.segmenter import Segmenter
from bapmos.training.loop import step_rng
from bapmos.training.scoring import by_organ, canonical_case, prompt_kinds, segment_with

_ROLES = {"test": "test ", "val": "validation ", "train": ""}


def held_out_cases(dataset: Dataset) -> tuple[list[Case], str]:
    """The test cases, or else the validation cases, or else all; and whose they are."""
    split = next(split for split in _ROLES if any(case.split == split for case in dataset.cases))
    cases = [case for case in dataset.cases if case.split == split]
    count = len({case.patient for case in cases})
    return cases, f"{count} {_ROLES[split]}patient{'s' * (count > 1)}"


def score_models(
    dataset: Dataset,
    models: Sequence[Path],
    backbone: str | Path | None = None,
    device: str = "auto",
    progress: Reporter = ignore,
) -> dict[str, Any]:
    """JSON values: each model's means over patients, its scores on each case, and its worst."""
    cases, whose = held_out_cases(dataset)
    contoured = {name.casefold() for case in cases for name in case.contoured}
    for model in models:
        names = [organ.name for organ in read_card(model).organs]
        if not contoured & {name.casefold() for name in names}:
            raise BapmosError(
                f"These cases contour none of {', '.join(names)}, which {model} knows. Map the"
                " site's names to those organs with 'bapmos names'."
            )
    aliases = pseudonyms(dataset.folder, (case.patient for case in dataset.cases))
    scored = []
    for place, model in enumerate(models, 1):
        segmenter, rows = Segmenter(model, backbone, device), []
        assert segmenter.card is not None
        kinds = prompt_kinds(segmenter.card)
        stage = f"Scoring model {place} of {len(models)}"
        for number, case in enumerate(counted(stage, cases, progress)):
            image, reference = canonical_case(case, segmenter.card.organs)
            if any(mask.any() for mask in reference.masks.values()):
                session = segmenter.open(image)
                found = {k: segment_with(session, reference, k, step_rng(number)) for k in kinds}
                rows.append((case, {k: evaluate(each, reference) for k, each in found.items()}))
        worst, _ = min(rows, key=lambda row: fmean(s.dice for s in row[1][kinds[-1]].values()))
        listed = [
            {
                "name": case.name,
                "pseudonym": aliases[case.patient],
                "scores": {k: {o: asdict(s) for o, s in own[k].items()} for k in kinds},
            }
            for case, own in rows
        ]
        means = {kind: by_organ((case.patient, own[kind]) for case, own in rows) for kind in kinds}
        scored.append({"model": str(model), "scores": means, "cases": listed, "worst": worst.name})
    return {"scored_on": whose, "held_out": cases[0].split != "train", "models": scored}
