"""About how long a comparison's unfinished runs will take here."""

from bapmos.searching.plans import make_plan
from bapmos.study.compare.design import Run
from bapmos.study.compare.run import Comparison
from bapmos.training.decoder import epoch_steps
from bapmos.training.estimate import Pace, slice_count
from bapmos.training.scoring import PROMPT_KINDS

# These cost about as much as so many embeddings: a slice of the whole model's training at the
# same size, and a U-Net's step and an epoch of nnU-Net at 224 pixels.
_WHOLE_SLICE, _UNET_STEP, _NNUNET_EPOCH = 5, 1.8, 15000
_UNPRUNED_SHARE = 0.6


def comparison_seconds(comparison: Comparison) -> float:
    """From timing a little of each kind of work on the first split."""
    if not (runs := comparison.pending):
        return 0
    ground, design = comparison.ground, comparison.design
    pace, learned = Pace.of(ground), ground.corpus.of_cases(ground.learners)
    tested, watched = slice_count(ground.tests), len(ground.watched(ground.folds[0]))
    small_encode = pace.encode * (224 / ground.corpus.embedder.input_size) ** 2

    def training(run: Run) -> float:
        epochs = run.settings.epoch_count(epoch_steps(learned, run.settings))
        match run.row.method:
            case "stock" | "locator":
                return 0
            case "unet":
                return epochs * len(learned) * _UNET_STEP * small_encode
            case "nnunet":
                return (design.nnunet_epochs or 0) * _NNUNET_EPOCH * small_encode
            case "whole":
                embeddings = (
                    epochs * (_WHOLE_SLICE * len(learned) + watched) + len(PROMPT_KINDS) * tested
                )
                return pace.tuning(run.settings) + embeddings * pace.encode
            case _:
                return pace.tuning(run.settings)

    plan = make_plan(ground, "tpe")
    trial = pace.tuning(plan.settings) * (_UNPRUNED_SHARE if plan.prune_from else 1)
    searches = {(run.row.name, run.split) for run in runs if run.row.method == "search"}
    grounds = {(run.split, run.row.medsam) for run in runs}
    return (
        len(grounds) * (pace.encoding(watched + tested) + pace.locator_steps * pace.locator_step)
        + len(searches) * design.trials * trial
        + sum(map(training, runs))
        + len(runs) * len(PROMPT_KINDS) * tested * pace.slice_scoring
    )
