"""What crosses the worker's streams arrives as it left."""

import json
import struct
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from bapmos.geometry.grid import Grid
from bapmos.geometry.image import Image
from bapmos.prompts.arms import Arm
from bapmos.prompts.drawn import Box, Point
from bapmos.worker.messages import CODEC, Call, Done, Open, SegmentSlices
from bapmos.worker.sparse import SparseMask
from bapmos.worker.wire import FrameReader


@pytest.mark.parametrize("dtype", ["?", "u1", "<u2", ">i2", "f4", "f8"])
def test_an_image_survives_whatever_its_type_and_strides(dtype):
    pixels = np.random.default_rng(0).integers(0, 3, (3, 5, 7)).astype(dtype).T[::-1]
    source = {"name": "Müller^Jörg", "slices": [{"uid": "1.2", "frame": None}]}
    image = Image(pixels, Grid((3, 5, 7), (0.2, None, 5.0)), source)
    request = CODEC.loads(CODEC.dumps(Open(Path("Modelle für uns"), image)))
    assert request.model == Path("Modelle für uns")
    assert (request.image.grid, request.image.source) == (image.grid, source)
    assert request.image.digest == image.digest


def test_frames_are_found_in_any_pieces_and_among_stray_prints():
    rng = np.random.default_rng(0)
    prompts = Box("Prostate", (1, 2, 3), (4, 5, 3)), Point("Harnröhre", (1, 2, 3), False)
    first = CODEC.dumps(Call(1, SegmentSlices(prompts)))
    messages = [Call(1, SegmentSlices(prompts)), Done(2, first), Done(3, {4: Arm.BOTH})]
    stream = b"".join("Grüße\r\n".encode() + CODEC.dumps(message) for message in messages)
    for _trial in range(50):
        cuts = [0, *np.sort(rng.integers(0, len(stream), 12)), len(stream)]
        reader = FrameReader()
        frames = [f for a, b in pairwise(cuts) for f in reader.feed(stream[a:b])]
        assert [CODEC.loads(frame) for frame in frames] == messages


def test_only_listed_types_are_sent_or_built():
    with pytest.raises(TypeError, match="cannot be sent"):
        CODEC.dumps(object())
    header = json.dumps([{"Popen": {"args": "anything"}}, []]).encode()
    unknown = CODEC.dumps(None)[:8] + struct.pack("<IQ", len(header), 0) + header
    for frame in (unknown, CODEC.dumps(b"whole")[:-1], b""):
        with pytest.raises(ValueError, match="not a"):
            CODEC.loads(frame)


@pytest.mark.parametrize("axis_ijk", range(3))
def test_a_sparse_mask_is_its_array_from_every_side(axis_ijk):
    mask = np.random.default_rng(axis_ijk).random((6, 7, 8)) < 0.03
    sparse = CODEC.loads(CODEC.dumps(SparseMask.of(mask, axis_ijk)))
    assert sparse.count == mask.sum()
    assert (sparse.dense() == mask).all()
    for axis in range(3):
        for index in range(mask.shape[2 - axis]):
            assert np.array_equal(sparse.plane(axis, index), mask.take(index, axis=2 - axis))
