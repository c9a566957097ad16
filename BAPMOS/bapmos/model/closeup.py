"""One organ's surroundings, cut out at a fixed size for a second, closer locator."""

import numpy as np
import PIL.Image
import torch
import torch.nn.functional as F
from torch import Tensor

from bapmos.geometry.field import Rect
from bapmos.model.card import LocatorSpec
from bapmos.model.frame import Frame
from bapmos.model.unet import STRIDE

CLOSEUP = LocatorSpec(volumetric=False, side=64, widths=(24, 40, 64, 80))
CELLS = 2 * CLOSEUP.side // STRIDE
_MARGIN = 0.3


def surroundings(box: Rect) -> Rect:
    """What a close-up of the organ in `box` shows."""
    return box.grown(_MARGIN, 1)


def cut_out(plane: np.ndarray, frame: Frame, view: Rect) -> np.ndarray:
    """The `view` of an 8-bit plane that covers the slice at any resolution; black beyond it."""
    edges = view.edges * np.tile(np.divide(plane.shape, frame.shape), 2)
    top, left, bottom, right = edges.tolist()
    (row, column), (last_row, last_column) = np.floor(edges[:2]), np.ceil(edges[2:])
    picture = PIL.Image.fromarray(plane).crop((column, row, last_column, last_row))
    within = (left - column, top - row, right - column, bottom - row)
    return np.asarray(picture.resize((CLOSEUP.side,) * 2, PIL.Image.Resampling.BILINEAR, within))


def cut_embedding(embedding: Tensor, frame: Frame, view: Rect) -> Tensor:
    """The `view` of an embedding [n, n, 256], on the cells at which a locator reads it."""
    height, width = view.size / frame.square.size
    row, column = 2 * view.centre / frame.square.size - 1
    matrix = torch.tensor([[[width, 0, column], [0, height, row]]]).to(embedding)
    grid = F.affine_grid(matrix, [1, 1, CELLS, CELLS], align_corners=False)
    channels = embedding.permute(2, 0, 1)[None]
    cells = F.grid_sample(channels, grid, padding_mode="border", align_corners=False)
    return cells[0].permute(1, 2, 0)
