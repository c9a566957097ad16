"""Validation MSD at each input size, for a tuned decoder and for stock SAM.

    python Testing/benchmarks/input_size.py DATASET MODELS [--steps N] [--sizes 224 448 1024]

Every size gets the same steps and no deformed copies. A size's score is that of the whole site
model, on exact and imprecise boxes and with no prompt.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

import bapmos
from bapmos.geometry.orientation import canonical_image, canonical_segmentation
from bapmos.training.scoring import PROMPT_KINDS, by_organ, segment_with


def row(segmenter, cases, kind):
    scored = []
    for number, case in enumerate(cases):
        image, reference = case.load()
        session = segmenter.open(canonical_image(image))
        reference = canonical_segmentation(reference)
        found = segment_with(session, reference, kind, np.random.default_rng(number))
        scored.append((case.patient, bapmos.evaluate(found, reference)))
    organs = by_organ(scored)
    msd = np.mean([score["msd"] for score in organs.values() if score["msd"] is not None])
    return f"MSD {msd:.3f}  " + ", ".join(f"{o} {s['dice']:.3f}" for o, s in organs.items())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("models", type=Path)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--sizes", type=int, nargs="+", default=[224, 448, 1024])
    args = parser.parse_args()
    data = bapmos.open_dataset(args.dataset)
    data = replace(data, cases=tuple(case for case in data.cases if case.split != "test"))
    held = [case for case in data.cases if case.split == "val"]
    for size in args.sizes:
        folder = args.models / str(size)
        if not folder.exists():
            settings = bapmos.preset(
                input_size=size,
                copies=0,
                agent_episodes=0,
                policy="box",
                batch_prompts=4,
                decoder_steps=args.steps,
                locator_steps=3 * args.steps,
            )
            bapmos.train(data, folder, settings, resume=True)
        tuned, stock = bapmos.Segmenter(folder), bapmos.Segmenter(input_size=size)
        for kind in PROMPT_KINDS:
            print(f"{size:5} site model {kind:10}{row(tuned, held, kind)}", flush=True)
        for kind in PROMPT_KINDS[:2]:
            print(f"{size:5} stock SAM  {kind:10}{row(stock, held, kind)}", flush=True)
