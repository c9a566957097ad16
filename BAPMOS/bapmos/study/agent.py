"""The published agent beside the selectors that the paper compares it with."""

import copy
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from bapmos.agent import selectors
from bapmos.agent.learning import Learner, Recipe
from bapmos.agent.network import QNetwork
from bapmos.agent.state import GRID, MOST_CLICKS, by_cell, draw_bank, sampled
from bapmos.agent.stopping import Course, stopped, thrifty_threshold
from bapmos.datasets.dataset import Dataset
from bapmos.errors import BapmosError
from bapmos.geometry.field import Rect
from bapmos.metrics.intervals import estimate
from bapmos.model.backbone import open_backbone
from bapmos.model.decoder import Decoder
from bapmos.model.device import choose_device
from bapmos.model.embedder import Embedder
from bapmos.model.frame import check_input_size
from bapmos.organs import Organ
from bapmos.pictures.charts import chart
from bapmos.progress import Reporter, counted, ignore
from bapmos.segmenting.segmenter import STOCK_INPUT_SIZE
from bapmos.study.common import Findings, split_three_ways
from bapmos.study.whole_image import EXTRAS, Clicks, Rewarded, Sight, cell_means, fit_reader
from bapmos.text_table import table
from bapmos.training.corpus import encode_corpus, read_corpus
from bapmos.training.examples import Example
from bapmos.training.loop import at_most, seeded, step_rng
from bapmos.training.settings import Settings

EPISODES = 600
_SELECTORS = ("DQN", "BALD", "Entropy", "Uniform", "Random", "Appearance alone")
_VALIDATIONS, _MOST_SLICES = 5, 60
_STOP_LOSS = 0.002
_READER_STEPS = 500


def study_agent(
    dataset: Dataset,
    organ: Organ,
    episodes: int = EPISODES,
    input_size: int = STOCK_INPUT_SIZE,
    seed: int = 42,
    backbone: str | Path | None = None,
    device: str = "auto",
    progress: Reporter = ignore,
) -> Findings:
    """Train on training patients, choose on validation patients, and score test patients."""
    cases = [case for case in split_three_ways(dataset).cases if organ.name in case.contoured]
    if len({case.split for case in cases}) < 3:
        raise BapmosError(f"{organ.name} is not contoured in every split. Use another organ.")
    check_input_size(input_size)
    embedder = Embedder(open_backbone(backbone), input_size, choose_device(device))
    corpus = read_corpus((organ,), cases, embedder, Settings(locator_steps=0))
    encode_corpus(corpus, range(len(cases)), 0, progress)
    learn, watch, test = (
        [example for (example,) in corpus.slices if cases[example.case].split == split]
        for split in ("train", "val", "test")
    )
    watch, test = at_most(watch, _MOST_SLICES), at_most(test, _MOST_SLICES)
    truths = [sampled(example.mask(0), Rect(0, 0, *example.frame.shape)) for example in learn]
    cells = torch.stack([cell_means(corpus.embed([e])[0], e.frame) for e in learn])
    fractions = torch.tensor(np.array([by_cell(truth).mean(1) for truth in truths])).to(cells)
    reader = fit_reader(cells, fractions.view(-1, GRID, GRID), min(episodes, _READER_STEPS), seed)
    with seeded(seed):
        network = QNetwork(EXTRAS).to(cells.device)
    network.bank.copy_(torch.tensor(draw_bank(truths, step_rng(seed))))
    decoder = Decoder(embedder.backbone.sam).to(cells.device)

    def start(example: Example) -> Clicks:
        (embedding,) = corpus.embed([example])
        likelihood = reader(cell_means(embedding, example.frame)[None]).sigmoid().cpu().numpy()
        return Clicks(decoder, Sight(example.frame, embedding, likelihood.ravel()))

    def played(name: str, examples: Sequence[Example], report: Reporter) -> list[_Played]:
        listed = enumerate(counted(f"Clicking: {name}", examples, report))
        return [_play(name, network, start(e), e.mask(0), step_rng(seed, n)) for n, e in listed]

    learner = Learner(network, Recipe(episodes, MOST_CLICKS), embedder.device.bf16, seed)
    best: tuple[float, float, dict] = (-1, 0, {})
    for episode in counted("Training the agent", range(episodes), progress):
        n = step_rng(seed, 1, episode).integers(len(learn))
        learner.play(Rewarded(start(learn[n]), truths[n]))
        if (episodes - 1 - episode) % -(-episodes // _VALIDATIONS) == 0:
            courses = [each.course for each in played("DQN", watch, ignore)]
            threshold = thrifty_threshold(courses, _STOP_LOSS, 1)
            if (dice := stopped(courses, threshold, 1)[0]) > best[0]:
                best = dice, threshold, copy.deepcopy(network.state_dict())
    network.load_state_dict(best[2])
    results = {name: played(name, test, progress) for name in _SELECTORS}
    patients = [cases[example.case].patient for example in test]
    heading = (
        f"{organ.name}, {len(test)} slices of {len(set(patients))} test patients. Stock SAM at"
        f" {input_size} pixels on the whole image, positive clicks only, {episodes} episodes of"
        f" training, on the {embedder.device.description}. Dice is the mean over patients."
    )
    return _findings(heading, results, patients, best[1])


@dataclass(frozen=True, eq=False)
class _Played:
    course: Course
    seconds: float


def _play(
    name: str, network: QNetwork, clicks: Clicks, truth: np.ndarray, rng: np.random.Generator
) -> _Played:
    """Ten clicks by the named selector. The truth only scores them."""
    rules: dict[str, selectors.Selector] = {
        "DQN": selectors.by_network(network),
        "BALD": lambda _state, rng: clicks.disagreement(rng),
        "Entropy": selectors.by_entropy,
        "Appearance alone": selectors.by_promise,
    }
    values, masks, seconds = [], [clicks.mask()], 0.0
    for _ in range(MOST_CLICKS):
        started = time.perf_counter()
        choice = selectors.choose(rules.get(name, selectors.uniformly), clicks.state(), rng)
        assert choice is not None
        clicks.add(choice[0], rng.random(2).tolist() if name == "Random" else (0.5, 0.5))
        seconds += time.perf_counter() - started
        values.append(choice[1])
        masks.append(clicks.mask())
    dice = [2 * (mask & truth).sum() / (mask.sum() + truth.sum()) for mask in masks]
    return _Played(Course(values, dice, np.zeros(len(dice)).tolist()), seconds)


def _findings(
    heading: str, results: dict[str, list[_Played]], patients: Sequence[str], threshold: float
) -> Findings:
    def means(values: Sequence[Sequence[float]]) -> np.ndarray:
        owners = np.array(patients)
        return np.array(
            [np.array(values)[owners == each].mean(0) for each in sorted(set(patients))]
        )

    curves = {name: means([each.course.dice for each in own]) for name, own in results.items()}
    shown = (0, 1, 2, 3, 5)
    rows = [["Clicks", *map(str, shown), f"{MOST_CLICKS} (95% interval)", "Best", "Seconds"]]
    for name, curve in curves.items():
        early = [f"{value:.3f}" for value in curve.mean(0)[list(shown)]]
        seconds = np.mean([each.seconds for each in results[name]])
        last, best = estimate(curve[:, -1], (0, 1)).text(), f"{curve.mean(0)[1:].max():.3f}"
        rows.append([name, *early, last, best, f"{seconds:.2f}"])
    ends = means([stopped([each.course], threshold, 1).tolist() for each in results["DQN"]])
    stop = (
        f"With its stop rule, the DQN makes {ends[:, 2].mean():.1f} clicks, for a Dice of"
        f" {estimate(ends[:, 0], (0, 1)).text()}. Seconds are for ten clicks on an encoded slice."
    )
    with chart(1, 1, (6, 3.4)) as drawn:
        axes = drawn.axes[0, 0]
        for name, curve in curves.items():
            axes.plot(curve.mean(0), ".-", label=name)
        axes.set(xlabel="Clicks", ylabel="Dice", ylim=(0, 1))
        drawn.figure.legend(loc="outside right upper")
    return Findings("\n\n".join([heading, table(rows), stop]), {"agent": drawn.png})
