"""A transrectal probe: rays in a fan, speckle, attenuation, and conversion to pixels."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from bapmos.phantom.anatomy import Plane
from bapmos.phantom.tissue import Tissue

_PROBE_RADIUS_MM = 9.5
_PULSE_MM = 0.16
_BEAM_RAD = 0.011
_SLICE_THICKNESS_MM = 1.5
_NOISE_FLOOR_DB = -21.0


@dataclass(frozen=True)
class Scanner:
    """One examination's settings. `range_db` of echo span the grey scale, about `mid_grey_db`."""

    half_angle_rad: float
    depth_mm: float
    mid_grey_db: float
    range_db: float

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Scanner":
        """Settings as different operators would leave them."""
        between = rng.uniform
        return cls(between(1.15, 1.35), between(76, 84), between(-3, 1), between(39, 49))

    def sees(self, plane: Plane) -> np.ndarray:
        """Which points are within the fan."""
        angle, radius_mm = _polar(plane)
        in_depth = (radius_mm >= _PROBE_RADIUS_MM) & (radius_mm <= self.depth_mm)
        return in_depth & (np.abs(angle) <= self.half_angle_rad)

    def sweep(
        self, tissue: Tissue, planes: list[Plane], pixel_mm: float, rng: np.random.Generator
    ) -> Iterator[np.ndarray]:
        """The uint8 picture of each of `planes`, which differ only in height."""
        samples = round((self.depth_mm - _PROBE_RADIUS_MM) / max(pixel_mm, _PULSE_MM))
        rays = round(2 * self.half_angle_rad / max(pixel_mm / 35, 0.7 * _BEAM_RAD))
        angles = np.linspace(-self.half_angle_rad, self.half_angle_rad, rays, dtype=np.float32)
        radii_mm = np.linspace(_PROBE_RADIUS_MM, self.depth_mm, samples, dtype=np.float32)
        step_rad, step_mm = float(angles[1] - angles[0]), float(radii_mm[1] - radii_mm[0])
        left, front = np.outer(np.sin(angles), radii_mm), np.outer(np.cos(angles), radii_mm)

        # A beam of constant angle makes speckle and edges wider with depth.
        blur = _BEAM_RAD / step_rad, _PULSE_MM / step_mm
        # A coarse pixel averages several grains of speckle.
        contrast = 0.62 * min(1.0, 2.5 * _PULSE_MM / step_mm) ** 0.5
        ring_down = 12 * np.exp(-(radii_mm - _PROBE_RADIUS_MM) / 0.8)
        fan = self.sees(planes[0])
        angle, radius_mm = (values[fan] for values in _polar(planes[0]))
        lookup = np.array([(angle - angles[0]) / step_rad, (radius_mm - radii_mm[0]) / step_mm])

        scatterers, last_up = np.zeros((2, rays, samples), np.float32), -np.inf
        for plane in planes:
            # Close slices share scatterers, as the beam has a thickness.
            shared = float(np.exp((last_up - plane.up) / _SLICE_THICKNESS_MM))
            fresh = rng.standard_normal(scatterers.shape, np.float32)
            scatterers, last_up = shared * scatterers + (1 - shared**2) ** 0.5 * fresh, plane.up
            power = np.square(ndimage.gaussian_filter(scatterers, (0, *blur))).sum(axis=0)
            speckle_db = 10 * np.log10(power / power.mean() + 0.03)

            echo, absorption = tissue.acoustics(Plane(left, front, plane.up), step_mm)
            echo += ring_down - np.cumsum(absorption, axis=1) * step_mm
            echo = np.logaddexp(echo / 4, _NOISE_FLOOR_DB / 4) * 4
            echo = ndimage.gaussian_filter(echo, blur) + contrast * speckle_db
            grey = np.clip(255 * (0.5 + (echo - self.mid_grey_db) / self.range_db), 1, 255)
            picture = np.zeros(fan.shape, np.uint8)
            picture[fan] = ndimage.map_coordinates(grey, lookup, order=1, mode="nearest")
            yield picture


def _polar(plane: Plane) -> tuple[np.ndarray, np.ndarray]:
    """Each point's angle from straight ahead, and its distance from the probe's axis."""
    return np.arctan2(plane.left, plane.front), np.hypot(plane.left, plane.front)
