"""One phantom patient's scan and true contours."""

import numpy as np

from bapmos.errors import BapmosError
from bapmos.geometry.grid import Grid, Index
from bapmos.geometry.image import Image, Segmentation
from bapmos.organs import DEFAULT_NAMES, declare
from bapmos.phantom.anatomy import Anatomy, Plane
from bapmos.phantom.scanner import Scanner
from bapmos.phantom.tissue import Tissue

DEFAULT_SIZE_IJK = (192, 192, 24)
DEMO_SEED = 100
"""The patient of the demo and of Slicer's sample data, from whom the demo's model never learns."""
FIELD_OF_VIEW_MM = (96.0, 96.0, 72.0)
_SMALLEST_IJK = (32, 32, 1)


def make_phantom(seed: int, size_ijk: Index = DEFAULT_SIZE_IJK) -> tuple[Image, Segmentation]:
    """A uint8 volume in LPS orientation, with its prostate, urethra, rectum and bladder.

    A seed is one patient, who has the same anatomy and field of view at any size.
    """
    if seed < 0 or any(n < least for n, least in zip(size_ijk, _SMALLEST_IJK, strict=True)):
        raise BapmosError(
            f"No phantom has seed {seed} and size {size_ijk}. "
            f"Use a seed from 0 and a size from {_SMALLEST_IJK}."
        )
    rng = np.random.default_rng(seed)
    anatomy = Anatomy.draw(rng)
    tissue = Tissue.draw(anatomy, rng)
    scanner = Scanner.draw(rng)
    probe_l, probe_p = rng.uniform(-2, 2), FIELD_OF_VIEW_MM[1] / 2 - rng.uniform(3, 8)

    di, dj, dk = (mm / n for mm, n in zip(FIELD_OF_VIEW_MM, size_ijk, strict=True))
    ls, ps, ss = (
        (np.arange(n, dtype=np.float32) - (n - 1) / 2) * step
        for n, step in zip(size_ijk, (di, dj, dk), strict=True)
    )
    grid = Grid(size_ijk, (di, dj, dk), origin_lps=(float(ls[0]), float(ps[0]), float(ss[0])))
    planes = [Plane(ls[None, :] - probe_l, probe_p - ps[:, None], float(up)) for up in ss]

    pixels = np.empty(grid.shape, np.uint8)
    prostate, urethra, rectum, bladder = masks = np.empty((4, *grid.shape), bool)
    fan = scanner.sees(planes[0])
    for k, picture in enumerate(scanner.sweep(tissue, planes, min(di, dj), rng)):
        pixels[k] = picture
        organs = anatomy.distances(planes[k])
        prostate[k], urethra[k] = organs.prostate < 0, organs.urethra < 0
        bladder[k] = (organs.bladder < 0) & fan
        # The rectum is solid, the probe in its lumen included, as far back as the probe's axis.
        rectum[k] = (organs.rectum < 0) & (planes[k].front > 0)
    by_name = dict(zip(DEFAULT_NAMES, masks, strict=True))
    return Image(pixels, grid), Segmentation(declare(DEFAULT_NAMES), by_name, grid)
