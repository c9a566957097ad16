"""Encoding, decoding and a whole volume, beside stock segment-anything's SamPredictor."""

import copy
from dataclasses import replace

import numpy as np
from segment_anything import SamPredictor
from timing import Row, command, dice, medians

import bapmos
from bapmos.geometry.field import Rect
from bapmos.model.appearance import describe
from bapmos.model.backbone import open_backbone
from bapmos.model.cache import EmbeddingCache
from bapmos.model.card import ModelCard
from bapmos.model.decoder import Decoder
from bapmos.model.embedder import Embedder
from bapmos.model.encoder import Encoder
from bapmos.model.frame import Frame
from bapmos.model.site_model import SiteModel
from bapmos.prompts.ring import Ring
from bapmos.segmenting.evidence import DECODER_ONLY
from bapmos.segmenting.session import Session
from bapmos.training.scoring import slice_box

SIZES = (1024, 448, 224)


def rows(device, model, repeats, scratch):
    """`model` is a site model of 600 x 600 phantoms, for the whole volume."""
    volume, reference = bapmos.make_phantom(1234, (600, 600, 100))
    k = int(np.min([mask.sum((1, 2)) for mask in reference.masks.values()], 0).argmax())
    image = bapmos.Image(volume.pixels[k][None], replace(volume.grid, size_ijk=(600, 600, 1)))
    masks, backbone = {name: mask[k] for name, mask in reference.masks.items()}, open_backbone()
    predictor = SamPredictor(copy.deepcopy(backbone.sam).to(device.torch_device))
    colour = np.repeat(image.pixels[0, ..., None], 3, 2)
    encoders = {size: Encoder(backbone.sam, size, device) for size in SIZES}

    def encode(size):
        return lambda: encoders[size]([Frame.of(image.grid, size).canvas(image.pixels[0])])

    encode(SIZES[-1])()
    stock_encode, *encodes = medians(
        [lambda: predictor.set_image(colour), *map(encode, SIZES)], repeats
    )

    # A tuned decoder differs from stock's in its values alone, so an untuned one times the same.
    appearance = describe([image.grid], [image.pixels[0]])
    blends = {organ.name: DECODER_ONLY for organ in reference.organs}
    card = ModelCard(reference.organs, backbone.identity, 1024, Ring(), {}, blends, appearance)
    untuned = SiteModel(Decoder(backbone.sam, len(masks)).to(device.torch_device), card)
    boxes = [slice_box(name, 0, mask, 0, np.random.default_rng(0)) for name, mask in masks.items()]
    corners = [Rect.around(mask).edges[[1, 0, 3, 2]] for mask in masks.values()]
    cache = EmbeddingCache(scratch / "slices")
    sessions = [Session(image, untuned, Embedder(backbone, size, device, cache)) for size in SIZES]
    works = [lambda: [predictor.predict(box=b, multimask_output=False)[0][0] for b in corners]]
    works += [lambda s=session: [c.mask for c in s.segment_slices(boxes)] for session in sessions]
    theirs, *scores = (np.mean(list(map(dice, work(), masks.values()))) for work in works)
    stock_decode, *decodes = medians(works, 10 * repeats)
    for name, stock, ours in (
        ("Encode a slice", stock_encode, encodes),
        ("Decode four organs", stock_decode, decodes),
    ):
        for size, own, score in zip(SIZES, ours, scores, strict=True):
            yield Row(f"{name} at {size}", stock, own, f"Dice {theirs:.3f} and {score:.3f}")
    if model is None:
        return

    bapmos.write_image(volume, scratch / "volume.nrrd")
    options = ["segment", scratch / "volume.nrrd", "--model", model, "--force"]
    options += ["--out", scratch / "volume.seg.nrrd", "--device", device.torch_device.type]
    cold, warm = (command(*options, cache=scratch / "volume") for _ in range(2))
    found = bapmos.read_segmentation(scratch / "volume.seg.nrrd", volume)
    score = np.mean([dice(found.masks[name][k], mask) for name, mask in masks.items()])
    prompts = sum(mask.any(axis=(1, 2)).sum() for mask in reference.masks.values())
    stock = len(volume.pixels) * stock_encode + prompts / len(masks) * stock_decode
    accuracy = f"Dice {theirs:.3f} from exact boxes, and {score:.3f} from no prompt"
    yield Row("A cold 600 x 600 x 100 volume, file to file", stock, cold, accuracy)
    yield Row("The same again, from cached embeddings", stock, warm)
