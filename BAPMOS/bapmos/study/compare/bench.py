"""One split of the patients, on which any row is trained and scored."""

from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from bapmos.model.decoder import Decoder
from bapmos.organs import Organ
from bapmos.progress import Reporter
from bapmos.prompts.arms import Arm
from bapmos.searching.plans import make_plan, startup_trials, winner_settings
from bapmos.searching.storage import open_storage
from bapmos.searching.trials import Worker, winner_of
from bapmos.study.compare.exam import Exam
from bapmos.study.compare.nnunet import nnunet_masks
from bapmos.study.compare.notebook import Record
from bapmos.study.compare.resnet_unet import UNetTrainer
from bapmos.study.compare.rows import Row
from bapmos.study.compare.whole_model import ENCODER_RATE, LiveCorpus, TunableEncoder
from bapmos.training.checkpoints import Checkpoints
from bapmos.training.corpus import Corpus, encode_corpus, read_corpus
from bapmos.training.decoder import epoch_steps
from bapmos.training.fitting import decoder_trainer, fit_fold
from bapmos.training.ground import Ground
from bapmos.training.locators import roughs_on
from bapmos.training.settings import Settings


@dataclass(frozen=True, eq=False)
class Bench:
    """`ground` has one fold, whose locator every row shares."""

    ground: Ground
    exam: Exam

    @classmethod
    def lay(cls, ground: Ground, checkpoints: Checkpoints, report: Reporter) -> "Bench":
        """Encode every slice, train the locator, and ask it about the test patients."""
        ground.lay(checkpoints, report)
        tested, (locator,) = read_tests(ground), ground.locators
        assert locator is not None
        encode_corpus(tested, range(len(ground.tests)), 0, report)
        examples = [example for (example,) in tested.slices]
        roughs = roughs_on(tested, locator, examples)
        patients = sorted({case.patient for case in ground.data.cases})
        return cls(
            ground, Exam(tested, examples, roughs, {name: n for n, name in enumerate(patients)})
        )

    def tuned(
        self, row: Row, settings: Settings, checkpoints: Checkpoints, report: Reporter
    ) -> Record:
        """Fine-tune SAM, and score it with the arms that its policy prefers."""
        ground, exam = self.ground, self.exam
        if row.single:
            organ, slices = primary_organ(ground.corpus.organs), ground.corpus.slices
            ground = replace(ground, corpus=_one_organ(ground.corpus, organ))
            ground.ask_locators()
            exam = replace(exam, examples=[each.with_organs([organ]) for each in exam.examples])
            # A step keeps its number of slices, or one organ would get far fewer steps.
            prompts = settings.batch_prompts / fmean(len(copies[0].packed) for copies in slices)
            settings = replace(settings, batch_prompts=max(1, round(prompts)))
        if row.method == "whole":
            encoder = TunableEncoder(ground.corpus.embedder)
            ground = replace(ground, corpus=LiveCorpus(ground.corpus, encoder))
            exam = replace(exam, corpus=LiveCorpus(exam.corpus, encoder))
            # Its state is over a gigabyte, which is too much to save on the way.
            checkpoints = Checkpoints(None)
        trainer = decoder_trainer(ground, 0, settings)
        if row.method == "whole":
            trainer.also_tune(encoder, ENCODER_RATE)
        fit = fit_fold(ground, 0, trainer, checkpoints, report)
        arms, watched = fit.policy.preferred(), ground.validation(0, self._judged(settings))
        everywhere = dict.fromkeys(range(len(watched.examples)), arms)
        return {
            "scores": exam.of_decoder(fit.decoder, arms, settings),
            "validation": watched.summary(watched.scores(fit.decoder, everywhere))[0],
            "arms": [arm.label for arm in arms],
            "values": fit.policy.values().tolist(),
            "training": fit.record,
        }

    def stock(self) -> Record:
        """Stock SAM, given boxes."""
        corpus = self.ground.corpus
        decoder = Decoder(corpus.embedder.backbone.sam, len(corpus.organs))
        decoder.to(corpus.embedder.device.torch_device)
        arms = [Arm.BOX] * len(corpus.organs)
        return {"scores": self.exam.of_decoder(decoder, arms, self.ground.settings)}

    def locator(self) -> Record:
        """The masks that the other rows' prompts are made from, where they are given none."""
        masks = {key: rough.mask for key, rough in self.exam.roughs.items()}
        return {"scores": self.exam.of_masks(lambda n, organ: masks.get((n, organ)))}

    def unet(self, settings: Settings, checkpoints: Checkpoints, report: Reporter) -> Record:
        """The U-Net, after as many epochs as a decoder has."""
        ground = self.ground
        slices, watched = ground.corpus.of_cases(ground.learners), ground.validation(0, settings)
        epochs = settings.epoch_count(epoch_steps(slices, settings))
        learn = [copies[0] for copies in slices]
        trainer = UNetTrainer(
            ground.corpus, learn, watched, epochs, settings.patience, settings.seed
        )
        checkpoints.run("unet", trainer, "Training the U-Net", report)
        trainer.network.load_state_dict(trainer.best["network"])
        return {
            "scores": self.exam.of_network(trainer.scores, settings),
            "validation": trainer.best["msd"],
            "best_epoch": trainer.best["epoch"],
        }

    def nnunet(self, epochs: int, folder: Path, report: Reporter) -> Record:
        """nnU-Net, which works in `folder`."""
        ground, corpus = self.ground, self.ground.corpus
        learn = [copies[0] for copies in corpus.of_cases(ground.learners)]
        watch, test = ground.watched(ground.folds[0]), self.exam.examples
        device = corpus.embedder.device.torch_device.type
        masks = nnunet_masks(corpus.organs, learn, watch, test, folder, epochs, device, report)
        return {"scores": self.exam.of_masks(lambda n, organ: masks[n][organ])}

    def search(
        self, strategy: str, trials: int, folder: Path, report: Reporter
    ) -> tuple[Settings, Record]:
        """The winner's settings and the trials, from a search that `folder` keeps."""
        ground, plan = self.ground, make_plan(self.ground, strategy)
        with open_storage(folder) as storage:
            startup = startup_trials(ground.settings, trials)
            finished = Worker(ground, plan, storage, strategy, startup).run(trials, report)
        finished = [trial for trial in finished if trial.number < trials]
        winner = winner_of(finished)
        record = {"trials": [vars(trial) for trial in finished], "winner": vars(winner)}
        return winner_settings(ground, plan, winner.params), record

    def _judged(self, settings: Settings) -> Settings:
        """Every row's validation figure has the same kind of prompt, whatever it learned from."""
        return replace(settings, realistic=self.ground.settings.realistic)


def read_tests(ground: Ground) -> Corpus:
    """The test patients' slices, not yet encoded."""
    return read_corpus(ground.corpus.organs, ground.tests, ground.corpus.embedder, ground.settings)


def primary_organ(organs: tuple[Organ, ...]) -> int:
    """The prostate's number, or else the first organ's."""
    return next((n for n, organ in enumerate(organs) if organ.name.casefold() == "prostate"), 0)


def _one_organ(corpus: Corpus, organ: int) -> Corpus:
    slices = [
        tuple(e.with_organs([organ]) for e in copies if organ in e.packed)
        for copies in corpus.slices
        if organ in copies[0].packed
    ]
    return replace(corpus, slices=slices)
