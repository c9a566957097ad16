"""From a dataset to a site model."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from bapmos import __version__
from bapmos.datasets.dataset import Dataset, open_dataset
from bapmos.errors import BapmosError
from bapmos.files.atomic import check_writable
from bapmos.files.declarations import DESCRIPTION, read_description
from bapmos.model.appearance import describe
from bapmos.model.backbone import open_backbone
from bapmos.model.card import CARD_FILE, ModelCard
from bapmos.model.device import choose_device
from bapmos.model.embedder import Embedder
from bapmos.progress import Reporter, ignore
from bapmos.segmenting.evidence import DECODER_ONLY
from bapmos.training.assembly import Assembler
from bapmos.training.blending import PRIOR, usual_parts
from bapmos.training.checkpoints import Checkpoints, checkpoint_folder
from bapmos.training.corpus import Corpus, encode_corpus, read_corpus
from bapmos.training.fitting import Fitted, Fitter, preferences
from bapmos.training.folds import make_folds
from bapmos.training.settings import Settings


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
    """Train a site model into the folder `out`, and return its card.

    An interrupted run leaves a checkpoint beside `out`, from which `resume` goes on. `notify`
    is told the device, and whatever part of the dataset cannot be used.
    """
    settings, out = settings or Settings(), Path(out)
    _check_output(out, resume, overwrite)
    data = dataset if isinstance(dataset, Dataset) else open_dataset(dataset)
    cases = [case for case in data.cases if case.split != "test"]
    folds = make_folds(cases)
    chosen = choose_device(device)
    embedder = Embedder(open_backbone(backbone), settings.input_size, chosen)
    learned = {name for case in cases if case.split == "train" for name in case.contoured}
    organs = tuple(organ for organ in data.organs if organ.name in learned)
    corpus = read_corpus(organs, cases, embedder, settings)
    fingerprint = hashlib.sha256(f"{settings} {corpus.fingerprint}".encode()).hexdigest()
    checkpoints = Checkpoints(checkpoint_folder(out), fingerprint, resume)

    for problem in data.problems:
        notify(str(problem))
    for organ in data.organs:
        if organ not in corpus.organs:
            notify(f"{organ.name} is left out of the model: no training case contours it.")
        elif len({case.patient for case in cases if organ.name in case.contoured}) == 1:
            notify(f"{organ.name} is contoured in one patient only, so it cannot be tested.")
    notify(f"Training on the {chosen.description}.")
    learners = sorted({number for fold in folds for number in fold.learn})
    encode_corpus(corpus, learners, settings.copies, progress)
    fitter = Fitter(corpus, folds, settings, checkpoints, progress)
    fits = [fitter.fit(number) for number in range(len(folds))]
    decoder, locator = fitter.join(fits)
    if not all(fit.record["left_warm_up"] for fit in fits):
        notify("The run ended during the bandit's warm-up. Train longer, or with shorter blocks.")
    card, assembler = (
        _card(corpus, fits, settings, _is_phantom(data)),
        Assembler(corpus, fits, progress),
    )
    if settings.realistic:
        card = assembler.blended(card)
    tests = [case for case in data.cases if case.split == "test"]
    model = assembler.finished(card, decoder, locator, tests)
    model.save(out, overwrite)
    checkpoints.clear()
    assert model.card is not None
    return model.card


def _check_output(out: Path, resume: bool, overwrite: bool) -> None:
    if out.is_file() or (out.is_dir() and any(out.iterdir()) and not (out / CARD_FILE).exists()):
        raise BapmosError(f"{out} exists and is not a site model. Choose another name.")
    check_writable(out, overwrite)
    if checkpoint_folder(out).exists() and not (resume or overwrite):
        raise BapmosError(
            f"An unfinished run is in {checkpoint_folder(out)}. Continue it with --resume, or"
            " start again with --force."
        )


def _is_phantom(data: Dataset) -> bool:
    path = data.folder / DESCRIPTION
    return path.exists() and read_description(path).get("phantom") is True


def _card(corpus: Corpus, fits: Sequence[Fitted], settings: Settings, phantom: bool) -> ModelCard:
    names = [organ.name for organ in corpus.organs]
    examples = [copies[0] for copies in corpus.slices]
    blend = PRIOR if settings.realistic else DECODER_ONLY
    return ModelCard(
        organs=corpus.organs,
        backbone=corpus.embedder.backbone.identity,
        input_size=settings.input_size,
        ring=settings.ring,
        preferences=dict(zip(names, preferences([fit.policy for fit in fits]), strict=True)),
        blends={n: replace(blend, parts=usual_parts(o, examples)) for o, n in enumerate(names)},
        appearance=describe(corpus.grids, [example.canvas for example in examples]),
        locator=fits[0].locator.spec if fits[0].locator else None,
        phantom=phantom,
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
