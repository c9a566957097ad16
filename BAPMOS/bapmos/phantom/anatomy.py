"""A made-up patient's pelvis, as smooth functions of position that any grid can sample.

Positions are millimetres from the probe's axis: `left`, `front` (anterior), and `up` (superior)
from the middle slice.
"""

from dataclasses import dataclass

import numpy as np

Vector = tuple[float, float, float]

_FAT_MM = 1.5
"""The bright plane between the rectal wall and the gland."""
_BLADDER_WALL_MM = 2.0


@dataclass(frozen=True)
class Plane:
    """Sample points on one axial slice. `left` and `front` broadcast against each other."""

    left: np.ndarray
    front: np.ndarray
    up: float


@dataclass(frozen=True)
class Ellipsoid:
    """A rounded body; both vectors are (left, front, up)."""

    centre_mm: Vector
    radii_mm: Vector

    def distance_mm(self, plane: Plane) -> np.ndarray:
        """Roughly how far each point is outside the surface; negative inside."""
        (left, front, up), (a, b, c) = self.centre_mm, self.radii_mm
        squares = ((plane.left - left) / a) ** 2 + ((plane.up - up) / c) ** 2
        return (np.sqrt(squares + ((plane.front - front) / b) ** 2) - 1) * min(a, b)


@dataclass(frozen=True)
class Distances:
    """Millimetres outside each organ's surface. Only prostate and urethra are negative together."""

    prostate: np.ndarray
    urethra: np.ndarray
    rectum: np.ndarray
    bladder: np.ndarray


@dataclass(frozen=True)
class Anatomy:
    """One patient.

    `ripples` are waves (amplitude in mm, wave vector, phase) that make every surface irregular.
    The gland is `taper` times wider at its base than in its middle, less one, and turned by
    `roll_rad` in the axial plane.
    """

    prostate: Ellipsoid
    taper: float
    roll_rad: float
    urethra_radius_mm: float
    urethra_drift_mm: float
    rectum_radii_mm: tuple[float, float]
    bladder: Ellipsoid
    ripples: tuple[tuple[float, Vector, float], ...]
    stones: tuple[Ellipsoid, ...]

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Anatomy":
        """A patient with a gland of about 20 to 55 cc."""
        between = rng.uniform
        size = between(0.88, 1.14)
        a, b, c = (size * radius * between(0.92, 1.08) for radius in (23.5, 17.5, 20.5))
        rectum_radii_mm = between(17, 22), between(14.5, 17)
        left, front, up = between(-4, 4), rectum_radii_mm[1] + b - between(1, 3), between(-9, -3)
        bladder_radii_mm = between(25, 34), between(18, 23), between(21, 27)
        bladder_up = up + c + bladder_radii_mm[2] - between(8, 12)

        def around(centre: Vector, reach: Vector) -> Vector:
            x, y, z = (at + between(-by, by) for at, by in zip(centre, reach, strict=True))
            return x, y, z

        return cls(
            prostate=Ellipsoid((left, front, up), (a, b, c)),
            taper=between(0.1, 0.25),
            roll_rad=between(-0.14, 0.14),
            urethra_radius_mm=between(2.5, 3.5),
            urethra_drift_mm=between(-2, 2),
            rectum_radii_mm=rectum_radii_mm,
            bladder=Ellipsoid(around((left, front + 13, bladder_up), (4, 2, 0)), bladder_radii_mm),
            ripples=tuple(
                (between(0.3, 0.7), around((0, 0, 0), (0.2, 0.2, 0.14)), between(0, 2 * np.pi))
                for _ in range(4)
            ),
            stones=tuple(
                Ellipsoid(around((left, front - 4, up), (14, 5, 10)), (between(1, 2.2), 0.9, 2.5))
                for _ in range(rng.integers(1, 5))
            ),
        )

    def level(self, up: float) -> float:
        """Where a slice cuts the gland: -1 at the apex, 1 at the base."""
        return (up - self.prostate.centre_mm[2]) / self.prostate.radii_mm[2]

    def distances(self, plane: Plane) -> Distances:
        """Every organ's surface, seen from the points of `plane`."""
        ripple = sum(
            amplitude * np.sin(x * plane.left + y * plane.front + (z * plane.up + phase))
            for amplitude, (x, y, z), phase in self.ripples
        )
        rectum = self._rectum(plane) + 0.4 * ripple
        prostate = _pressed_by(self._gland(plane) + ripple, rectum - _FAT_MM)
        bladder = self.bladder.distance_mm(plane) - 1.5 * ripple
        bladder = _pressed_by(bladder, np.minimum(prostate, rectum) - _BLADDER_WALL_MM)
        urethra = np.maximum(self._urethra(plane), -np.minimum(bladder, rectum))
        return Distances(prostate, urethra, rectum, bladder)

    def look_alikes(self) -> list[Ellipsoid]:
        """Unlabelled tissue as dark as the gland: seminal vesicles and levator muscles."""
        (left, front, up), (a, b, c) = self.prostate.centre_mm, self.prostate.radii_mm
        return [
            body
            for side in (-1, 1)
            for body in (
                Ellipsoid((left + side * 15, front - b + 6, up + c + 5), (13, 5, 11)),
                Ellipsoid((left + side * (a + 3), front - 5, up - c), (6, 17, 18)),
            )
        ]

    def pubic_bone(self) -> Ellipsoid:
        """The arch in front of the apex, which no sound passes."""
        (left, front, up), (_, b, c) = self.prostate.centre_mm, self.prostate.radii_mm
        return Ellipsoid((left, front + b + 14, up - 0.7 * c), (24, 7, 16))

    def _gland(self, plane: Plane) -> np.ndarray:
        (left, front, _), (_, b, _) = self.prostate.centre_mm, self.prostate.radii_mm
        x, y = plane.left - left, plane.front - front
        cos, sin = float(np.cos(self.roll_rad)), float(np.sin(self.roll_rad))
        x, y = cos * x + sin * y, cos * y - sin * x
        # A chestnut: widest towards the base and towards the rectum.
        width = 1 + self.taper * max(-1, min(1, self.level(plane.up))) - 0.16 * np.tanh(y / b)
        return self.prostate.distance_mm(Plane(left + x / width, front + y, plane.up))

    def _rectum(self, plane: Plane) -> np.ndarray:
        a, b = self.rectum_radii_mm
        ampulla = 1 + 0.08 * float(np.tanh(self.level(plane.up)))
        return Ellipsoid((0, 0, plane.up), (a * ampulla, b, 1)).distance_mm(plane)

    def _urethra(self, plane: Plane) -> np.ndarray:
        left, front, _ = self.prostate.centre_mm
        level = self.level(plane.up)
        # It bends forwards from the middle of the gland, to the bladder neck and below the apex.
        forwards = 4 * max(0, level + 0.2) ** 2 + 6 * max(0, -level - 1) ** 2
        across = plane.left - left - self.urethra_drift_mm * (level + 1) / 2
        tube = np.hypot(across, plane.front - front - 1 - forwards) - self.urethra_radius_mm
        return np.maximum(tube, (level - 1.15) * self.prostate.radii_mm[2])


def _pressed_by(body: np.ndarray, neighbour: np.ndarray, rounding_mm: float = 3.0) -> np.ndarray:
    """`body` less `neighbour`, with the crease between them rounded as soft tissue's is."""
    closeness = np.maximum(0, 1 - np.abs(body + neighbour) / (2 * rounding_mm))
    return np.maximum(body, -neighbour) + closeness**2 * rounding_mm / 2
