"""The fast encoder and decoder against stock segment-anything, on the real weights."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from segment_anything import SamPredictor

from bapmos.geometry.field import Rect, centres
from bapmos.model.decoder import Decoder, Query
from bapmos.model.device import choose_device
from bapmos.model.encoder import Encoder
from bapmos.model.frame import Frame
from bapmos.prompts.geometry import Click, SlicePrompt

SQUARE = Rect(0, 0, 1024, 1024)
BOX = Rect(300.5, 250.5, 700.5, 800.5)
CLICKS = (Click(500, 520), Click(280, 300, False), Click(720, 760, False))
PROMPTS = [SlicePrompt(BOX), SlicePrompt(None, CLICKS), SlicePrompt(BOX, CLICKS[:2])]


def canvas(unseen, size):
    """A slice with padding below it."""
    return Frame.of(unseen[0].grid, size).canvas(unseen[0].pixels[7])[: size * 7 // 8]


@pytest.fixture(scope="module")
def predictor(backbone, unseen):
    predictor = SamPredictor(backbone.sam)
    predictor.set_image(np.repeat(canvas(unseen, 1024)[..., None], 3, 2))
    return predictor


def stock_logits(predictor, prompt):
    points = np.array([(c.column, c.row) for c in prompt.clicks]) if prompt.clicks else None
    labels = np.array([c.positive for c in prompt.clicks], int)
    box = prompt.box.edges[[1, 0, 3, 2]] - 0.5 if prompt.box else None
    return predictor.predict(points, labels, box, multimask_output=False)[2][0]


def test_logits_match_stock_from_pixels_in_fp32(backbone, predictor, unseen):
    encoder = Encoder(backbone.sam, 1024, choose_device("cpu", full_precision=True))
    (embedding,) = encoder([canvas(unseen, 1024)])
    assert (embedding - predictor.features[0].permute(1, 2, 0)).abs().max() < 1e-4
    with torch.no_grad():
        queries = [Query(prompt, None, SQUARE) for prompt in PROMPTS]
        logits = Decoder(backbone.sam)(embedding.clone().expand(3, -1, -1, -1), queries)
    for ours, prompt in zip(logits.numpy(), PROMPTS, strict=True):
        np.testing.assert_allclose(ours, stock_logits(predictor, prompt), atol=2e-3)


def test_decoding_a_region_gives_the_same_values_there(backbone, predictor):
    embedding = predictor.features[0].permute(1, 2, 0)
    queries = [Query(PROMPTS[0], 0, SQUARE), Query(PROMPTS[0], 0, SQUARE, BOX)]
    whole, part = Decoder(backbone.sam, 1).predict([embedding] * 2, queries)
    assert part.values.size < whole.values.size / 3
    lattice = centres(BOX.window((1024, 1024)))
    np.testing.assert_allclose(part.at(*lattice), whole.at(*lattice), atol=1e-3)


@pytest.mark.parametrize("size", [112, 256])
def test_smaller_inputs_match_stock_with_resized_positions(backbone, unseen, size):
    stock = copy.copy(backbone.sam.image_encoder)
    stock._parameters = dict(stock._parameters)
    positions = stock.pos_embed.permute(0, 3, 1, 2)
    positions = F.interpolate(positions, size // 16, mode="bicubic", antialias=True)
    stock.pos_embed = torch.nn.Parameter(positions.permute(0, 2, 3, 1), requires_grad=False)
    pixels = canvas(unseen, size)
    normal = (torch.tensor(pixels) - backbone.sam.pixel_mean) / backbone.sam.pixel_std
    expected = stock(F.pad(normal, (0, 0, 0, size - len(pixels)))[None]).permute(0, 2, 3, 1)
    encoder = Encoder(backbone.sam, size, choose_device("cpu", full_precision=True))
    assert (encoder([pixels, pixels[::-1].copy()])[:1] - expected).abs().max() < 1e-4


def test_this_machines_reduced_precision_stays_close_to_fp32(backbone, unseen):
    reduced, full = (
        Encoder(backbone.sam, 224, choose_device(full_precision=exact))([canvas(unseen, 224)])
        for exact in (False, True)
    )
    assert (reduced - full).norm() / full.norm() < 0.03


@pytest.mark.skipif(not torch.cuda.is_available(), reason="No CUDA GPU.")
def test_the_gpu_scores_as_the_cpu_does(site_model, unseen):
    import bapmos

    image, truth = unseen
    gpu, cpu = (
        bapmos.evaluate(
            bapmos.Segmenter(site_model, device=name).open(image).segment_volume(), truth
        )
        for name in ("cuda", "cpu")
    )
    assert gpu["Prostate"].dice == pytest.approx(cpu["Prostate"].dice, abs=0.005)
