"""The click agents: what they learn, and what they do with no label in reach."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage

import bapmos
from bapmos import Box, Contour, Point
from bapmos.agent import selectors
from bapmos.agent.learning import Learner, Recipe
from bapmos.agent.network import QNetwork
from bapmos.agent.state import BINS, CELLS, SIDE, State
from bapmos.agent.stopping import Course, thrifty_threshold
from bapmos.cli import main
from bapmos.errors import BapmosError
from bapmos.geometry.field import Rect
from bapmos.model.card import Rule
from bapmos.model.decoder import Decoder
from bapmos.model.frame import Frame
from bapmos.model.locator import Locator
from bapmos.study.whole_image import EXTRAS, Clicks, Sight
from bapmos.training.agent_rules import choose_rules
from bapmos.training.loop import seeded

BLANK = np.zeros((SIDE, SIDE), np.float32)


class Corridor:
    """Of two open cells, a lure pays 1 and spoils the rest, and a key pays nothing but opens 5."""

    def __init__(self, rng):
        self.lure, self.key = rng.choice(CELLS, 2, replace=False)
        self.step, self.opened = 0, False

    def state(self):
        extras = np.zeros((CELLS, 2))
        extras[self.key, 0], extras[:, 1] = 1, self.opened
        allowed = np.isin(np.arange(CELLS), (self.lure, self.key))
        return State(BLANK, self.step, extras, allowed, np.zeros(CELLS))

    def click(self, cell):
        self.step += 1
        if self.step == 2:
            return 5.0 * self.opened
        self.opened = cell == self.key
        return float(not self.opened)


def test_the_dqn_learns_to_pass_a_small_reward_for_a_later_larger_one():
    rng = np.random.default_rng(0)
    with seeded(0):
        network = QNetwork(2)
    recipe = Recipe(100, 2, clicks_per_update=2, target_updates=10, optimizer="adam")
    learner = Learner(network, recipe, False, 0)
    for _ in range(recipe.episodes):
        learner.play(Corridor(rng))
    tasks = [Corridor(rng) for _ in range(20)]
    chosen = [selectors.choose(selectors.by_network(network), t.state(), rng) for t in tasks]
    assert [cell for cell, _ in chosen] == [task.key for task in tasks]


def test_a_cell_diverges_from_unlike_cells_and_not_from_like_ones():
    half = BLANK.copy()
    half[: SIDE // 2] = 1
    state = State(half, 0, np.zeros((CELLS, 0)), np.ones(CELLS, bool), np.zeros(CELLS))
    from_bank, from_open = np.split(state.divergences(np.ones(CELLS)), [BINS], 1)
    assert (from_bank[0].argmax(), from_bank[-1].argmax()) == (0, int(np.log1p(13.8) / 3 * BINS))
    assert sorted(from_open[0][from_open[0] > 0]) == [0.5, 0.5]


def test_the_stop_rule_gives_up_only_clicks_that_gain_little():
    course = Course([9, 5, 1, 0.5], [0.5, 0.8, 0.9, 0.903, 0.904], [0] * 5)
    assert course.stop(thrifty_threshold([course], 0.01)) == 2
    assert course.stop(100, least=1) == 1


def test_the_published_agent_clicks_from_the_image_alone(backbone):
    frame = Frame((90, 120), (84, 112), 112)
    sight = Sight(frame, torch.zeros(7, 7, 256), np.linspace(0, 1, CELLS))
    clicks, rng = Clicks(Decoder(backbone.sam), sight), np.random.default_rng(0)
    rules = selectors.by_network(QNetwork(EXTRAS)), lambda _state, rng: clicks.disagreement(rng)
    for rule in (*rules, selectors.by_entropy, selectors.by_promise, selectors.uniformly):
        clicks.add(selectors.choose(rule, clicks.state(), rng)[0])
    assert (~clicks.state().allowed).sum() == clicks.state().step == 5
    assert clicks.mask().shape == (90, 120)


@pytest.fixture(scope="module")
def dented(segmenter, unseen):
    """A session, a slice, its suggested prostate, and that contour with a bite out of it."""
    image, truth = unseen
    k = int(truth.masks["Prostate"].sum((1, 2)).argmax())
    session = segmenter.open(image)
    prostate = session.suggest(k, ["Prostate"])[0].contour.mask
    box = Rect.around(prostate)
    rows, columns = np.indices(prostate.shape)
    bite = np.hypot(rows - box.centre[0], columns - box.left) < box.size[1] / 6
    return session, k, prostate, Contour("Prostate", 2, k, prostate & ~bite)


def with_rules(session, **rules):
    model = session.scan.model
    # The fixture's close-up locator has had too few steps to be believed.
    agent = replace(
        model.card.agent,
        weights={kind: {"model": 1.0} for kind in model.card.agent.weights},
        **rules,
    )
    card = replace(model.card, agent=agent)
    return type(session)(session.image, replace(model, card=card), session.scan._embedder)


def test_the_next_click_goes_where_the_contour_is_wrong_and_then_elsewhere(dented):
    session, k, prostate, contour = dented
    session = with_rules(session, assisted=Rule("expected gain", 2.0))
    advice = session.next_click("prostate", k, [contour])
    i, j, at = advice.point.ijk
    assert (at, advice.worthwhile, advice.point.positive) == (k, True, True)
    assert prostate[j, i] > contour.mask[j, i]
    skipped = session.next_click("Prostate", k, [contour], [advice.point])
    assert np.hypot(*np.subtract(skipped.point.ijk, advice.point.ijk)[:2]) > 3
    assert not session.next_click("Prostate", k, [replace(contour, mask=prostate)]).worthwhile
    assert session.next_click("Prostate", k, [replace(contour, mask=prostate & False)]) is None


def test_refining_mends_a_dent_but_never_undoes_a_users_click(dented):
    session, k, prostate, contour = dented
    session = with_rules(session, alone=Rule("expected gain", 0.5))
    refined = session.refine("Prostate", k, [contour])
    assert (refined.contour.mask ^ prostate).sum() < 0.6 * (contour.mask ^ prostate).sum()
    assert all(refined.contour.mask[p.ijk[1::-1]] == p.positive for p in refined.points)
    j, i = map(int, ndimage.center_of_mass(prostate & ~contour.mask))
    kept = session.refine("Prostate", k, [contour, Point("Prostate", (i, j, k), False)])
    assert not kept.contour.mask[j, i]


def test_automatic_clicks_give_what_refining_would(dented):
    session, k, prostate, _ = dented
    top, left, bottom, right = map(int, Rect.around(prostate).grown(0.08).edges)
    box, eager = Box("Prostate", (left, top, k), (right, bottom, k)), Rule("expected gain", -0.5)
    asked = with_rules(session, alone=eager, automatic=False).refine("Prostate", k, [box])
    (unasked,) = with_rules(session, alone=eager, automatic=True).segment_slices([box])
    assert asked.points
    assert np.array_equal(unasked.mask, asked.contour.mask)


def test_the_models_own_rules_were_the_best_in_validation(site_model):
    agent = bapmos.read_card(site_model).agent
    alone = {t["selector"]: t["msd"] for t in agent.trials if t["mode"] == "alone"}
    assert alone[agent.alone.selector][1] == min(after for _, after in alone.values())
    assert all(after <= before for before, after in alone.values())
    assert not agent.automatic  # one patient proves nothing


def test_an_agent_that_no_held_out_contour_has_tried_gets_no_rules(segmenter):
    assert choose_rules(segmenter.model, lambda _stage: iter(())) is None


def test_a_close_up_has_no_say_on_an_organ_that_its_patients_lacked(dented):
    session, k, prostate, _ = dented
    top, left, bottom, right = map(int, Rect.around(prostate).edges)
    box, model = Box("Prostate", (left, top, k), (right, bottom, k)), session.scan.model

    def answers(closeup):
        own = type(session)(session.image, replace(model, closeup=closeup), session.scan._embedder)
        return own.segment_slices([box])[0].mask, own.next_click("Prostate", k, [box])

    spec = replace(model.closeup.spec, unlearned=((0, session.scan.number("Prostate")),))
    ignorant = Locator(spec, model.closeup.members)
    (mask, click), (plain_mask, plain_click) = answers(ignorant), answers(None)
    assert np.array_equal(mask, plain_mask)
    assert click == plain_click
    assert ignorant.knows(session.scan.number("Rectum"))


def test_stock_sam_proposes_clicks_but_makes_none(stock_segmenter, unseen):
    session, box = stock_segmenter.open(unseen[0]), Box("Gland", (40, 40, 8), (90, 90, 8))
    assert session.next_click("Gland", 8, [box]).point.ijk[2] == 8
    with pytest.raises(BapmosError, match="--no-agent"):
        session.refine("Gland", 8, [box])


def test_the_command_refines_and_saves_next_clicks_with_no_label_on_disk(site_model, tmp_path):
    image, truth = bapmos.make_phantom(5, (112, 112, 8))
    bapmos.write_image(image, tmp_path / "scan.nrrd")
    k = int(truth.masks["Prostate"].sum((1, 2)).argmax())
    line = ["segment", tmp_path / "scan.nrrd", "--model", site_model, "--refine"]
    line += ["--box", f"Prostate:{k}:45,40,70,60", "--prompted-slices-only"]
    line += ["--out", tmp_path / "out.seg.nrrd", "--next-clicks", tmp_path / "clicks.json"]
    assert main(list(map(str, line))) == 0
    (click,) = json.loads((tmp_path / "clicks.json").read_text())
    assert (click["organ"], click["ijk"][2]) == ("Prostate", k)
