"""Prompts as they are typed on the command line."""

import re

from bapmos.errors import BapmosError
from bapmos.prompts.drawn import Box, Point

_NUMBER = r"\s*(-?\d{1,9})\s*"
_BOX = re.compile(rf"\s*(\S.*?)\s*:{_NUMBER}(?:-{_NUMBER})?:{','.join([_NUMBER] * 4)}")
_POINT = re.compile(rf"\s*(\S.*?)\s*:{_NUMBER}:{_NUMBER},{_NUMBER}")


def parse_box(text: str) -> Box:
    """ORGAN:K:I0,J0,I1,J1, or with K0-K1 for several slices."""
    if not (match := _BOX.fullmatch(text)):
        raise BapmosError(
            f"The box '{text}' cannot be read. Write ORGAN:K:I0,J0,I1,J1 in whole voxels, or"
            " ORGAN:K0-K1:I0,J0,I1,J1."
        )
    organ, first, last, *corners = match.groups()
    i0, j0, i1, j1 = map(int, corners)
    return Box(organ, (i0, j0, int(first)), (i1, j1, int(last or first)))


def parse_point(text: str, positive: bool = True) -> Point:
    """ORGAN:K:I,J."""
    if not (match := _POINT.fullmatch(text)):
        raise BapmosError(f"The point '{text}' cannot be read. Write ORGAN:K:I,J in whole voxels.")
    organ, k, i, j = match.groups()
    return Point(organ, (int(i), int(j), int(k)), positive)
