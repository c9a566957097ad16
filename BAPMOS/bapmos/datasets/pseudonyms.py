"""Names for patients and cases that mean nothing without a key that stays with the dataset."""

import hmac
import secrets
from collections.abc import Iterable
from pathlib import Path

from bapmos.errors import BapmosError
from bapmos.files.atomic import whole_file

KEY = "pseudonyms.key"


def pseudonym(folder: Path, identifier: str) -> str:
    """The lasting pseudonym of `identifier` in the dataset. Makes the key if there is none."""
    if not (folder / KEY).exists():
        with whole_file(folder / KEY) as temporary:
            temporary.write_bytes(secrets.token_hex(32).encode())
    message = identifier.casefold().encode(errors="replace")
    return "P" + hmac.new((folder / KEY).read_bytes().strip(), message, "sha256").hexdigest()[:10]


def pseudonyms(folder: Path, patients: Iterable[str]) -> dict[str, str]:
    """Each patient's pseudonym; or their place in order, if the folder cannot take a key."""
    patients = list(dict.fromkeys(patients))
    try:
        return {patient: pseudonym(folder, patient) for patient in patients}
    except (BapmosError, OSError):
        return {patient: f"Patient {n}" for n, patient in enumerate(patients, 1)}
