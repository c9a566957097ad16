"""From a dataset to a site model."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from bapmos import __version__
from bapmos.datasets.dataset import Dataset
from bapmos.errors import BapmosError
from bapmos.files.atomic import check_file_writable, check_writable
from bapmos.files.declarations import DESCRIPTION, read_description
from bapmos.model.appearance import describe
from bapmos.model.card import CARD_FILE, ModelCard
from bapmos.model.library import report_file
from bapmos.model.site_model import SiteModel
from bapmos.progress import Progress, Reporter, ignore
from bapmos.report.content import Member, Report
from bapmos.segmenting.evidence import DECODER_ONLY
from bapmos.training.agent import AgentTrainer
from bapmos.training.assembly import Assembler
from bapmos.training.blending import PRIOR, usual_parts
from bapmos.training.checkpoints import Checkpoints, checkpoint_folder
from bapmos.training.fitting import Fitted, fit_folds, joined_decoder, preferences
from bapmos.training.ground import Ground
from bapmos.training.settings import Settings

_STILL_WARMING = "The run ended during the bandit's warm-up. Train longer, or with shorter blocks."
_UNTRIED = "The model has no click agent: it drew no contour on a held-out patient to try one on."


def train(
    dataset: str | Path | Dataset,
    out: str | Path,
    settings: Settings | None = None,
    *,
    backbone: str | Path | None = None,
    device: str = "auto",
    resume: bool = False,
    overwrite: bool = False,
    progress: Reporter = ignore,
    notify: Callable[[str], None] = lambda _line: None,
) -> ModelCard:
    """Train a site model into the folder `out`, write its report beside it, and return its card.

    An interrupted run leaves a checkpoint beside `out`, from which `resume` goes on. `notify`
    is told the device, and how much of the dataset cannot be used.
    """
    settings, out = settings or Settings(), Path(out)
    _check_output(out, resume, overwrite)
    ground = Ground.read(dataset, settings, backbone, device)
    fingerprint = ground.fingerprint(ground.corpus.embedder.device.precision)
    checkpoints = Checkpoints(checkpoint_folder(out), fingerprint, resume)
    ground.announce(notify)
    ground.lay(checkpoints, progress)
    fits = fit_folds(ground, settings, checkpoints, progress)
    model, report = build(ground, fits, settings, checkpoints, progress)
    for note in report.notes:
        notify(note)
    save(model, report, out, report_file(out), overwrite, progress)
    checkpoints.clear()
    return report.card


def build(
    ground: Ground,
    fits: Sequence[Fitted],
    settings: Settings,
    checkpoints: Checkpoints,
    progress: Reporter,
    lender: SiteModel | None = None,
) -> tuple[SiteModel, Report]:
    """The site model of folds that were tuned with `settings`, and what its report says.

    A `lender` from the same ground gives it its agent.
    """
    locator = ground.final_locator(checkpoints, progress)
    closeups = ground.closeups(checkpoints, progress)
    fits = [replace(fit, closeup=own) for fit, own in zip(fits, closeups, strict=False)]
    assembler, closeup, first = Assembler(ground, fits, progress), closeups[-1], fits[0]
    card = _card(ground, fits, settings)
    card = replace(
        card, locator=locator.spec if locator else None, closeup=closeup.spec if closeup else None
    )
    if settings.realistic:
        card = assembler.blended(card)
    notes = [] if all(fit.record["left_warm_up"] for fit in fits) else [_STILL_WARMING]
    agent = None
    if lender and lender.card:
        agent, card = lender.agent, replace(card, agent=lender.card.agent)
    elif settings.agent_episodes and first.fold.held_out:
        own = SiteModel(first.decoder, card, first.locator, first.closeup)
        episodes, seed = settings.agent_episodes, settings.seed
        trainer = AgentTrainer(ground.corpus, first.fold, own, episodes, seed, progress)
        if trained := trainer.train(checkpoints):
            agent, card = trained[0], replace(card, agent=trained[1])
        else:
            notes.append(_UNTRIED)
    whole = SiteModel(joined_decoder(fits), card, locator, closeup, agent)
    model, results = assembler.finished(whole)
    assert model.card is not None
    members = [
        Member(assembler.aliases[case.patient], case.split, case.grid, case.contoured)
        for case in ground.data.cases
    ]
    return model, Report(model.card, members, results, ground.left_out, notes=notes)


def save(
    model: SiteModel, report: Report, out: Path, page: Path, overwrite: bool, progress: Reporter
) -> None:
    """Write the report to `page`, then the model: a run whose model exists is finished."""
    progress(Progress("Writing the report", 0, 1))
    from bapmos.report.page import write_report  # matplotlib would delay the start of a run.

    write_report(page, report)
    model.save(out, overwrite)


def _check_output(out: Path, resume: bool, overwrite: bool) -> None:
    if out.is_file() or (out.is_dir() and any(out.iterdir()) and not (out / CARD_FILE).exists()):
        raise BapmosError(f"{out} exists and is not a site model. Choose another name.")
    check_writable(out, overwrite)
    unfinished = checkpoint_folder(out).exists()
    if unfinished and not (resume or overwrite):
        raise BapmosError(
            f"An unfinished run is in {checkpoint_folder(out)}. Continue it with --resume, or"
            " start again with --force."
        )
    check_file_writable(report_file(out), overwrite or unfinished)


def _is_phantom(data: Dataset) -> bool:
    path = data.folder / DESCRIPTION
    return path.exists() and read_description(path).get("phantom") is True


def _card(ground: Ground, fits: Sequence[Fitted], settings: Settings) -> ModelCard:
    corpus = ground.corpus
    names = [organ.name for organ in corpus.organs]
    examples = [copies[0] for copies in corpus.slices]
    blend = PRIOR if settings.realistic else DECODER_ONLY
    return ModelCard(
        organs=corpus.organs,
        backbone=corpus.embedder.backbone.identity,
        input_size=corpus.embedder.input_size,
        ring=settings.ring,
        preferences=dict(zip(names, preferences([fit.policy for fit in fits]), strict=True)),
        blends={n: replace(blend, parts=usual_parts(o, examples)) for o, n in enumerate(names)},
        appearance=describe(corpus.grids, [example.canvas for example in examples]),
        phantom=_is_phantom(ground.data),
        training={
            "version": __version__,
            "settings": asdict(settings),
            "precision": corpus.embedder.device.precision,
            "patients": len({case.patient for case in corpus.cases}),
            "slices": len(examples),
            "unit": corpus.unit,
            "folds": [fit.record for fit in fits],
        },
    )
