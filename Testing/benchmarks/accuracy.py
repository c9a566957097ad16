"""Accuracy on held-out patients, with each kind of prompt.

    python Testing/benchmarks/accuracy.py DATASET MODELS [--seed N] [--split val]

Trains a default model into the folder MODELS unless it is there, and scores the dataset's test
patients. Without any, each patient is scored by a model trained on the others.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

import bapmos
from bapmos.geometry.orientation import canonical_image, canonical_segmentation
from bapmos.metrics import intervals
from bapmos.metrics.boundary_error import outline_points
from bapmos.prompts.arms import Arm
from bapmos.prompts.simulated import correction
from bapmos.training.scoring import segment_with, slice_box

NOISE = 0.05
KEY_SHARES = (0, 0.15, 0.5, 0.85, 1)


def volume_prompts(name, mask, rng):
    """One 3D box, five key slices, and a sagittal with an axial box through the centroid."""
    present = np.flatnonzero(mask.any(axis=(1, 2)))
    first, last = int(present[0]), int(present[-1])
    flat = slice_box(name, 0, mask.any(0), NOISE, rng)
    whole = bapmos.Box(name, (*flat.first_ijk[:2], first), (*flat.second_ijk[:2], last))
    keys = {int(present[round(share * (len(present) - 1))]) for share in KEY_SHARES}
    k, _, i = (int(indices.mean()) for indices in np.nonzero(mask))
    side = slice_box(name, i, mask[:, :, i], NOISE, rng)
    sagittal = bapmos.Box(name, (i, *side.first_ijk[:2]), (i, *side.second_ijk[:2]))
    return {
        "one 3D box": [whole],
        "five key slices": [slice_box(name, k, mask[k], NOISE, rng) for k in sorted(keys)],
        "sagittal and axial box": [sagittal, slice_box(name, k, mask[k], NOISE, rng)],
    }


def corrected(session, reference, rng):
    """A 2D image's contours after each of five clicks an organ, from imprecise boxes."""
    truths = {name: masks[0] for name, masks in reference.masks.items() if masks.any()}
    prompts = [slice_box(name, 0, truth, 0.1, rng) for name, truth in truths.items()]
    contours = session.segment_slices(prompts)
    for _ in range(5):
        for contour in contours:
            if click := correction(contour.mask, truths[contour.organ]):
                place = (click.column, click.row, 0)
                prompts.append(bapmos.Point(contour.organ, place, click.positive))
        contours = session.segment_slices(prompts)
        yield session.gather(contours)


def contours_by_prompt(segmenter, session, reference, rng):
    card = segmenter.card
    yield "exact boxes", segment_with(session, reference, "exact", rng)
    start = rng.integers(2**32)
    yield (
        "imprecise boxes",
        segment_with(session, reference, "imprecise", np.random.default_rng(start)),
    )
    if card and card.has_locator:
        yield "no prompt", session.segment_volume()
        learned = dict(card.preferences)
        for arm in (Arm.BOX, Arm.POINT):
            card.preferences.update({n: replace(p, arm=arm) for n, p in learned.items()})
            yield f"no prompt, always {arm.label}", session.segment_volume()
        card.preferences.update(learned)
    if reference.grid.is_volume:
        kinds = defaultdict(list)
        for name, mask in reference.masks.items():
            for kind, prompts in volume_prompts(name, mask, rng).items() if mask.any() else ():
                kinds[kind] += prompts
        for kind, prompts in kinds.items():
            yield kind, session.segment_volume(prompts)
    else:
        for n, found in enumerate(corrected(session, reference, np.random.default_rng(start)), 1):
            yield f"imprecise boxes, {n} clicks", found


def errors_of(session, found, reference):
    """Rows of measured error, predicted error and its bound, for each organ."""
    for organ in found.organs:
        mask = found.masks[organ.name]
        measured = reference.labelled_slices(organ)[outline_points(mask, found.grid)[:, 2]]
        predicted = session.predict_error(organ.name, mask)
        if measured.any() and predicted.bounds is not None:
            true = np.abs(bapmos.measure_error(organ.name, mask, reference).values)
            yield np.column_stack([true, predicted.values[measured], predicted.bounds[measured]])


def auroc(errors):
    return intervals.auroc(errors[:, 0], errors[:, 1]) or np.nan


def report(runs):
    """Score each (segmenter, cases) of `runs`, and print means over images."""
    scores, errors = defaultdict(lambda: defaultdict(list)), []
    for segmenter, cases in runs:
        for number, case in enumerate(cases):
            image, reference = case.load()
            session = segmenter.open(canonical_image(image))
            reference, rng = canonical_segmentation(reference), np.random.default_rng(number)
            for kind, found in contours_by_prompt(segmenter, session, reference, rng):
                for organ, score in bapmos.evaluate(found, reference).items():
                    scores[kind][organ].append(score)
                if kind == "no prompt":
                    errors += errors_of(session, found, reference)
    print(f"{'Prompts':28} Dice   MSD      Missed  Dice by organ")
    for kind, organs in scores.items():
        every = [score for listed in organs.values() for score in listed]
        dice, msd = (
            np.mean([s.dice for s in every]),
            np.mean([s.msd for s in every if not s.misses]),
        )
        each = ", ".join(f"{o} {np.mean([s.dice for s in ss]):.3f}" for o, ss in organs.items())
        missed = sum(score.misses for score in every)
        print(f"{kind:28} {dice:.4f} {msd:.2f} {every[0].unit}  {missed:<7} {each}")
    if errors:
        pooled = np.concatenate(errors)
        true, expected, bound = pooled.T
        print(
            f"Predicted error, no prompt: AUROC {auroc(pooled):.3f} over all points,"
            f" {np.nanmean([auroc(each) for each in errors]):.3f} within an organ; mean"
            f" {expected.mean():.2f} against {true.mean():.2f} measured;"
            f" {np.mean(true <= expected):.0%} within the expected error and"
            f" {np.mean(true <= bound):.0%} within the bound"
        )


def runs_of(data, models, split, seed):
    held = [case for case in data.cases if case.split == split]
    groups = {"model": held}
    if not held:
        patients = sorted({case.patient for case in data.cases})
        groups = {f"without-{p}": [c for c in data.cases if c.patient == p] for p in patients}
    for name, cases in groups.items():
        folder = models / f"{name}-seed{seed}"
        if not folder.exists():
            rest = tuple(c for c in data.cases if c.split != "test" and (held or c not in cases))
            bapmos.train(replace(data, cases=rest), folder, bapmos.preset(seed=seed), resume=True)
        yield bapmos.Segmenter(folder), cases


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("models", type=Path)
    parser.add_argument("--seed", type=int, default=42)
    parser.add_argument("--split", choices=("val", "test"), default="test")
    args = parser.parse_args()
    report(runs_of(bapmos.open_dataset(args.dataset), args.models, args.split, args.seed))
