"""A site model's click agent on a dataset's test patients, who chose nothing about it.

    python Testing/benchmarks/agent.py DATASET MODEL [--split val] [--boxes N]

The images are 2D. Each organ starts from its suggestion, and from N imprecise boxes.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
from timing import now

import bapmos
from bapmos.agent.stopping import stopped
from bapmos.geometry.field import Rect
from bapmos.metrics.surface import compare
from bapmos.prompts.simulated import imprecise
from bapmos.segmenting.advice import selector_of
from bapmos.training.clicking import Start, play
from bapmos.training.scoring import canonical_case, slice_box

RANDOM = "random along the contour"


def main(cases, segmenter, boxes):
    model, agent = segmenter.model, segmenter.card.agent
    pairs, courses, times = defaultdict(list), defaultdict(list), defaultdict(list)
    for number, case in enumerate(cases):
        image, reference = canonical_case(case, segmenter.card.organs)
        session, rng = segmenter.open(image), np.random.default_rng(number)
        for name, (truth,) in reference.masks.items():
            if not truth.any():
                continue
            starts = [[], *([slice_box(name, 0, truth, 0.1, rng)] for _ in range(boxes))]
            for prompts in starts:
                plain = session.segment_slices(prompts) or [
                    suggestion.contour for suggestion in session.suggest(0, [name])
                ]
                refined = session.refine(name, 0, prompts)
                masks = [plain[0].mask, refined.contour.mask] if refined else [truth & False] * 2
                scores = [compare(mask, truth, image.grid.sampling_kji[1:]) for mask in masks]
                row = [s.dice for s in scores] + [np.nan if s.missed else s.msd for s in scores]
                kind = "imprecise box" if prompts else "no prompt"
                pairs[kind].append([*row, len(refined.points) if refined else 0])
            session.scan.outlooks.clear()
            for kind in ("first", "later"):
                began = now()
                session.next_click(name, 0, [*plain, *prompts])
                times[kind].append(now() - began)
            request = session.scan.drawn(name, 0, imprecise(Rect.around(truth), rng))
            start = Start.of(session.scan, request, truth)
            for selector, clicks in ((agent.assisted.selector, 10), (RANDOM, 5)):
                courses[selector].append(
                    play(start, selector_of(model, selector), True, clicks, rng)
                )
    print(f"Alone, by {agent.alone.selector}; on contours without automatic clicks")
    for kind, rows in pairs.items():
        before, after, far, near, clicks = np.nanmean(rows, 0)
        print(
            f"  {kind}: Dice {before:.4f} to {after:.4f}, MSD {far:.3f} to {near:.3f}"
            f" ({1 - near / far:.1%} less), in {clicks:.1f} clicks"
        )
    print("With a simulated user's signs, from imprecise boxes")
    for selector, own in courses.items():
        for clicks in (0, 5, 10)[: 2 + (selector != RANDOM)]:
            dice, msd = np.mean([course.after(clicks) for course in own], 0)
            print(f"  {selector}, {clicks} clicks: Dice {dice:.4f}, MSD {msd:.3f}")
    dice, msd, clicks = stopped(courses[agent.assisted.selector], agent.assisted.threshold)
    print(f"  With its stop rule, {clicks:.1f} clicks: Dice {dice:.4f}, MSD {msd:.3f}")
    for kind, own in times.items():
        print(f"Choosing a slice's {kind} click: {1000 * np.median(own):.0f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--split", choices=("val", "test"), default="test")
    parser.add_argument("--boxes", type=int, default=2)
    args = parser.parse_args()
    held = [case for case in bapmos.open_dataset(args.dataset).cases if case.split == args.split]
    main(held, bapmos.Segmenter(args.model, automatic_clicks=False), args.boxes)
