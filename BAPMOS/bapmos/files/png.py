"""PNG, which has no geometry of its own: its resolution field describes print, not anatomy."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import PIL.Image
from PIL.PngImagePlugin import PngImageFile, PngInfo

from bapmos.files.endings import damaged
from bapmos.files.limits import check_size
from bapmos.files.raster import NOTE_PREFIX, Raster, grid_from_json
from bapmos.geometry.grid import Grid

_GRID = f"{NOTE_PREFIX}grid"


def read_png(path: Path) -> Raster:
    """The picture at `path`, on the grid that `write_png` noted in it, if any."""
    with path.open("rb") as stream:
        try:
            picture = PngImageFile(stream)
            grid = Grid((*picture.size, 1))
            check_size(path, grid.size_ijk, len(picture.getbands()))
            values = np.array(picture.convert("L") if picture.mode == "1" else picture)
            header = {key: str(text) for key, text in picture.text.items()}
            if _GRID in header:
                noted = grid_from_json(json.loads(header[_GRID]))
                # An editor may have resized the picture and kept the note.
                grid = noted if noted.size_ijk == grid.size_ijk else grid
        except (OSError, SyntaxError, TypeError, ValueError) as error:
            raise damaged(path, "PNG") from error
    palette = None
    if picture.mode == "P":
        palette = np.resize(np.array(picture.getpalette(), np.uint8), (256, 3))
    return Raster(values.reshape(*grid.shape, -1), grid, header, colour=True, palette=palette)


def write_png(raster: Raster, path: Path) -> None:
    """Write one slice of 8 or 16 bits."""
    text = PngInfo()
    for key, value in {**raster.header, _GRID: json.dumps(asdict(raster.grid))}.items():
        text.add_text(key, value)
    PIL.Image.fromarray(raster.values[0, ..., 0]).save(path, "PNG", pnginfo=text)
