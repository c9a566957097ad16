"""Standard names and codes of the structures around the prostate."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Term:
    """A TG-263 `name`, its SNOMED CT code and meaning, and what else sites call it."""

    name: str
    code: str
    meaning: str
    aliases: tuple[str, ...]


_TERMS = (
    Term(
        "Prostate",
        "41216001",
        "Prostate",
        ("prostata", "prostaat", "prost", "prostategland", "gland", "wholegland", "target"),
    ),
    Term("Urethra", "13648007", "Urethra", ("uretra", "uretre", "urètre", "harnröhre", "ureth")),
    Term("Rectum", "34402009", "Rectum", ("rektum", "recto", "retto", "rect")),
    Term(
        "Bladder",
        "89837001",
        "Bladder",
        ("urinarybladder", "blase", "harnblase", "vessie", "vejiga", "vescica", "blaas"),
    ),
    Term(
        "SeminalVes",
        "64739004",
        "Seminal vesicle",
        ("sv", "svs", "seminalvesicle", "seminalvesicles", "semves", "samenblasen"),
    ),
)
_LABEL_WORDS = {
    *("annotation", "annotations", "contour", "contours", "gt", "label", "labelmap", "labels"),
    *("mask", "masks", "roi", "seg", "segmentation", "segmentations", "structures", "truth"),
}
# Words that say how or on what a structure was drawn, not what it is.
_QUALIFIERS = {"us", "trus", "oar", *_LABEL_WORDS}
STANDARD_NAMES = tuple(term.name for term in _TERMS)


def term_for(name: str) -> Term | None:
    """The standard term that a site's `name` most likely stands for."""
    key = "".join(word for word in _words(name) if word not in _QUALIFIERS)
    return next((term for term in _TERMS if key in (term.name.casefold(), *term.aliases)), None)


def target_kind(name: str) -> str | None:
    """`GTV`, `CTV` or `PTV` if `name` is that of such a target volume."""
    return name[:3].upper() if name[:3].upper() in ("GTV", "CTV", "PTV") else None


def suggests_labels(name: str) -> bool:
    """Whether a file or folder called `name` is likely to hold labels."""
    return any(word in _LABEL_WORDS or term_for(word) for word in _words(name))


def organ_in(file_name: str) -> str:
    """The organ that a mask's file name gives, as in `mask_rectum`; empty if it gives none."""
    words = re.findall(r"[^\W_]+", file_name)
    return "_".join(word for word in words if word.casefold() not in _LABEL_WORDS)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())
