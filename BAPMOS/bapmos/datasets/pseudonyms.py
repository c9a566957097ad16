"""Names for patients and cases that mean nothing without a key that stays with the dataset."""

import hmac
import secrets
from pathlib import Path

from bapmos.files.atomic import whole_file

KEY = "pseudonyms.key"


def pseudonym(folder: Path, identifier: str) -> str:
    """The lasting pseudonym of `identifier` in the dataset. Makes the key if there is none."""
    if not (folder / KEY).exists():
        with whole_file(folder / KEY) as temporary:
            temporary.write_bytes(secrets.token_hex(32).encode())
    message = identifier.casefold().encode(errors="replace")
    return "P" + hmac.new((folder / KEY).read_bytes().strip(), message, "sha256").hexdigest()[:10]
