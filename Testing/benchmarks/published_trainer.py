"""Times the first paper's own trainer on a few slices. speed_training.py runs this.

Its package is also called bapmos, so it needs a process of its own, with its `src` first on
the path, and its requirements installed.
"""

import json
import sys
from pathlib import Path

import numpy as np
from bapmos.method.bap_mos_trainer import BAPMOSTrainer
from bapmos.method.evaluation_metrics import run_split_metrics_pass
from timing import seconds

folder = Path(sys.argv[1])
stored = np.load(folder / "slices.npz")
organs = [f"organ{value}" for value in range(1, int(stored["labels"].max()) + 1)]
common = {
    "data_root": str(folder),
    "pixel_spacing": [1.0, 1.0],
    "max_epochs": 300,
    "patience": 40,
    "sam_checkpoint": str(folder / "sam.pth"),
}
trainer = BAPMOSTrainer(
    {
        "common": common,
        "bandit": {"organs": organs, "block_size_batches": 70},
        "evaluation": {"objective_metric": "ptv_kfold_msd"},
        "wandb": {"enabled": False},
    }
)
trainer.set_data_taxonomy({name: n for n, name in enumerate(organs, 1)}, len(organs) + 1)
trainer.evaluator_organ_labels = tuple(organs)
trainer.multiclass_eval_mapping = dict(enumerate(organs, 1))
*learned, watched = (
    {"image": [np.repeat(image[..., None], 3, 2)], "mask": [labels], "filename": [f"{n}.png"]}
    for n, (image, labels) in enumerate(zip(stored["images"], stored["labels"], strict=True))
)
passes = []
step = seconds(lambda: trainer.train_epoch(learned, None)) / len(learned)
scoring = seconds(lambda: passes.append(run_split_metrics_pass(trainer, [watched], split="val")))
print(json.dumps({"step": step, "scoring": scoring, "dice": passes[0][2]["val_dice"]}))
