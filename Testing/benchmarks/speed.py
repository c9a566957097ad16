"""Encoding and decoding beside stock segment-anything, in one run on one device.

    python Testing/benchmarks/speed.py [--device cpu] [--repeats N]

The image is a 600 x 600 phantom slice with four organs. Each side goes from the slice's pixels to
an embedding, and from four boxes to four masks on those pixels.
"""

import argparse
import copy
import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from segment_anything import SamPredictor

import bapmos
from bapmos.geometry.field import Rect
from bapmos.model.appearance import describe
from bapmos.model.backbone import open_backbone
from bapmos.model.cache import EmbeddingCache
from bapmos.model.card import ModelCard
from bapmos.model.decoder import Decoder
from bapmos.model.device import choose_device
from bapmos.model.embedder import Embedder
from bapmos.model.encoder import Encoder
from bapmos.model.frame import Frame
from bapmos.model.site_model import SiteModel
from bapmos.prompts.ring import Ring
from bapmos.segmenting.evidence import DECODER_ONLY
from bapmos.segmenting.session import Session
from bapmos.training.scoring import slice_box


def medians(works, repeats):
    """Median seconds of each of `works`, taken in turns so that a busy machine slows all alike."""
    times = [[] for _ in works]
    for _ in range(repeats):
        for work, own in zip(works, times, strict=True):
            start = time.perf_counter()
            work()
            if torch.cuda.is_initialized():
                torch.cuda.synchronize()
            own.append(time.perf_counter() - start)
    return [statistics.median(own) for own in times]


def four_organ_slice():
    """The slice on which the smallest of the four organs is largest, and their masks there."""
    image, reference = bapmos.make_phantom(0, (600, 600, 36))
    k = int(np.min([mask.sum((1, 2)) for mask in reference.masks.values()], 0).argmax())
    grid = replace(image.grid, size_ijk=(600, 600, 1))
    masks = {name: mask[k] for name, mask in reference.masks.items()}
    return bapmos.Image(image.pixels[k][None], grid), reference.organs, masks


def main(device_name, repeats, cache):
    backbone, device = open_backbone(), choose_device(device_name)
    image, organs, masks = four_organ_slice()
    predictor = SamPredictor(copy.deepcopy(backbone.sam).to(device.torch_device))
    colour = np.repeat(image.pixels[0, ..., None], 3, 2)
    sizes = (1024, bapmos.preset().input_size)
    encoders = {size: Encoder(backbone.sam, size, device) for size in sizes}

    def encode(size):
        return lambda: encoders[size]([Frame.of(image.grid, size).canvas(image.pixels[0])])

    encode(sizes[1])()
    stock, *ours = medians([lambda: predictor.set_image(colour), *map(encode, sizes)], repeats)
    rows = [
        (f"Encode a slice at {size}", stock, own) for size, own in zip(sizes, ours, strict=True)
    ]

    # A site model's weights differ from stock's in value alone, so an untrained one times the same.
    appearance = describe([image.grid], [image.pixels[0]])
    blends = {organ.name: DECODER_ONLY for organ in organs}
    card = ModelCard(organs, backbone.identity, 1024, Ring(), {}, blends, appearance)
    model = SiteModel(Decoder(backbone.sam, len(organs)).to(device.torch_device), card)
    boxes = [slice_box(name, 0, mask, 0, np.random.default_rng(0)) for name, mask in masks.items()]
    corners = [Rect.around(mask).edges[[1, 0, 3, 2]] for mask in masks.values()]
    sessions = [Session(image, model, Embedder(backbone, s, device, cache)) for s in sizes]
    works = [lambda: [predictor.predict(box=box, multimask_output=False) for box in corners]]
    works += [lambda session=session: session.segment_slices(boxes) for session in sessions]
    medians(works, 1)
    stock, *ours = medians(works, 10 * repeats)
    rows += [(f"Decode four organs at {s}", stock, t) for s, t in zip(sizes, ours, strict=True)]

    print(f"{device.description}, {torch.get_num_threads()} threads, encoder in {device.precision}")
    print(f"{'':28}Stock at 1024  BAPMOS     Ratio")
    for name, theirs, own in rows:
        print(f"{name:28}{theirs:8.3f} s   {own:7.3f} s  {theirs / own:5.1f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(args.device, args.repeats, EmbeddingCache(Path(scratch)))
