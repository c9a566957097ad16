"""Failures that a user can act on."""

import errno
import re

_PASSWORD = re.compile(r"(://[^:/@\s]*):\S*@")


class BapmosError(Exception):
    """A user's mistake or a limit of their machine: one line with the cause, then the remedy."""


def explain(error: BaseException) -> str | None:
    """The line to show a user for `error`, or None if it is a defect in this program."""
    text = _PASSWORD.sub(r"\1:***@", " ".join(str(error).split()))
    if isinstance(error, BapmosError):
        return text
    # torch reports a failed allocation as a RuntimeError on every device.
    if isinstance(error, MemoryError) or "out of memory" in text or "DefaultCPUAllocator" in text:
        return "Out of memory. Close other programs, or use a smaller input size or the CPU."
    if isinstance(error, OSError):
        where = f" at {error.filename}" if error.filename else ""
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return f"The disk is full{where}. Free some space and run the command again."
        return f"{error.strerror or text}{where}. Check the path and its permissions."
    return None
