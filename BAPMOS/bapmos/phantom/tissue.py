"""What the pelvis does to sound: how strongly each point echoes, and how much it absorbs."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from bapmos.phantom.anatomy import Anatomy, Plane

_GRAIN_MM = 1.5
_GRAIN_CELLS = 48


@dataclass(frozen=True, eq=False)
class Tissue:
    """One patient's echoes. `grain` is a smooth, periodic 3D noise of unit variance."""

    anatomy: Anatomy
    gland_db: float
    absorption_db_per_mm: float
    grain: np.ndarray

    @classmethod
    def draw(cls, anatomy: Anatomy, rng: np.random.Generator) -> "Tissue":
        """Tissue for `anatomy`, whose gland is more or less easy to see."""
        noise = rng.standard_normal((_GRAIN_CELLS,) * 3, np.float32)
        grain = ndimage.gaussian_filter(noise, (1.6, 0.9, 0.9), mode="wrap")
        return cls(anatomy, rng.uniform(-9, -6), rng.uniform(0.06, 0.15), grain / grain.std())

    def acoustics(self, plane: Plane, step_mm: float) -> tuple[np.ndarray, np.ndarray]:
        """Echo in dB and absorption in dB/mm, for points [ray, depth] that are `step_mm` apart."""
        organs = self.anatomy.distances(plane)
        fine, coarse = self._grain_at(plane, 1.0), self._grain_at(plane, 3.5)
        # At base and apex the capsule is oblique to the slice, so it blurs and fades.
        ends = min(1.0, abs(self.anatomy.level(plane.up))) ** 3
        line_mm = max(0.55, 0.6 * step_mm)

        def line(distance: np.ndarray) -> np.ndarray:
            return np.exp(-np.minimum((distance / line_mm) ** 2, 30))

        def facing(distance: np.ndarray) -> np.ndarray:
            return np.minimum(1, np.gradient(distance, step_mm, axis=1) ** 2)

        # Fat is brightest around the gland, and streaked along the planes that wrap it.
        near = np.exp(-np.abs(organs.prostate) / 12)
        echo = 7.5 * near - 5 + 1.9 * fine + 1.8 * coarse
        echo += 2 * near * np.sin(1.3 * organs.prostate + 2 * coarse)
        # Fascia further out glints where it happens to face the probe.
        echo += 7 * line(5 * coarse) * facing(5 * coarse) * np.maximum(0, np.tanh(fine + 0.5))
        for body in self.anatomy.look_alikes():
            echo += _inside(body.distance_mm(plane) + coarse, 1.5) * (self.gland_db + fine - echo)

        peripheral_zone = np.tanh((self.anatomy.prostate.centre_mm[1] - 5 - plane.front) / 5)
        gland = self.gland_db * (1 - 0.2 * ends) + 1.5 * peripheral_zone + 1.5 * fine - coarse
        echo += _inside(organs.prostate, 0.7 + 1.6 * ends) * (gland - echo)
        capsule, squarely = line(organs.prostate - 0.6) * (1 - 0.8 * ends), facing(organs.prostate)
        echo += capsule * squarely * (6 + 2 * coarse)

        layers = 4.5 * np.cos(1.5 * organs.rectum + 0.4 * fine)
        echo += _inside(organs.rectum, 0.4) * (fine - 6 - layers - echo)
        echo += 6 * line(organs.rectum - 0.7)

        urine = _inside(organs.bladder, 0.8)
        echo += urine * (fine - 27 - echo) + 7 * line(organs.bladder - 1) * facing(organs.bladder)

        catheter = _inside(organs.urethra, 0.4)
        echo += catheter * (-21 - echo) + line(organs.urethra) * (4 + 9 * facing(organs.urethra))

        bone = self.anatomy.pubic_bone().distance_mm(plane) + 0.6 * coarse
        stones = _inside(np.min([s.distance_mm(plane) for s in self.anatomy.stones], axis=0), 0.3)
        stones *= _inside(organs.prostate + 2, 0.5) * _inside(1.5 - organs.urethra, 0.5)
        echo += 13 * line(bone) * facing(bone) + 17 * stones

        # The scanner's gain expects tissue, so whatever lies behind urine comes out too bright.
        absorption = self.absorption_db_per_mm - 0.25 * urine + 0.35 * catheter + 4 * stones
        # Rays that graze the capsule are refracted away, and leave a shadow behind its edge.
        absorption += 2.2 * _inside(bone + 1, 0.5) + 0.6 * capsule * (1 - squarely) ** 6
        return echo, absorption

    def _grain_at(self, plane: Plane, scale: float) -> np.ndarray:
        cell_mm = _GRAIN_MM * scale
        below, share = divmod(plane.up / cell_mm, 1)
        lower, upper = self.grain.take([int(below), int(below) + 1], axis=0, mode="wrap")
        cells = [plane.front / cell_mm, plane.left / cell_mm + _GRAIN_CELLS / 2]
        sheet = lower + share * (upper - lower)
        return ndimage.map_coordinates(sheet, cells, order=1, mode="grid-wrap")


def _inside(distance_mm: np.ndarray, blur_mm: float) -> np.ndarray:
    """1 well inside a surface and 0 well outside."""
    return 0.5 - 0.5 * np.tanh(distance_mm / blur_mm)
