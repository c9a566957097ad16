"""What the encoder's reduced precision costs, in Dice against the truth with exact boxes.

python Testing/benchmarks/precision.py DATASET [--model MODEL] [--input-size N]
"""

import argparse
from pathlib import Path

import numpy as np

import bapmos
from bapmos.geometry.orientation import canonical_image, canonical_segmentation
from bapmos.segmenting.segmenter import STOCK_INPUT_SIZE
from bapmos.training.scoring import segment_with


def dice(segmenter, cases):
    scores = []
    for case in cases:
        image, reference = case.load()
        session = segmenter.open(canonical_image(image))
        reference = canonical_segmentation(reference)
        found = segment_with(session, reference, "exact", np.random.default_rng(0))
        scores.append(np.mean([s.dice for s in bapmos.evaluate(found, reference).values()]))
    return np.array(scores)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--input-size", type=int, default=STOCK_INPUT_SIZE)
    args = parser.parse_args()
    cases = [case for case in bapmos.open_dataset(args.dataset).cases if case.split == "val"]
    full, reduced = (
        dice(bapmos.Segmenter(args.model, input_size=args.input_size, full_precision=exact), cases)
        for exact in (True, False)
    )
    cost = full - reduced
    print(
        f"{len(cases)} validation images: fp32 {full.mean():.4f}, reduced {reduced.mean():.4f},"
        f" cost {cost.mean():.4f} (standard error {cost.std(ddof=1) / len(cost) ** 0.5:.4f})"
    )
