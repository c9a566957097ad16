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
# Words that say how or on what a structure was drawn, not what it is.
_QUALIFIERS = {"us", "trus", "oar", "contour", "mask", "label", "seg"}


def term_for(name: str) -> Term | None:
    """The standard term that a site's `name` most likely stands for."""
    words = re.findall(r"[^\W_]+", name.casefold())
    key = "".join(word for word in words if word not in _QUALIFIERS)
    return next((term for term in _TERMS if key in (term.name.casefold(), *term.aliases)), None)
