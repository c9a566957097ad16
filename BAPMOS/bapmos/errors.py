"""Failures that a user can act on."""

import errno
import mmap
import re

OUT_OF_MEMORY = "Out of memory. Close other programs, or use a smaller input size or the CPU."

_PASSWORD = re.compile(r"(://[^:/@\s]*):\S*@")
_NO_MEMORY = re.compile(
    # Python, torch and CUDA's libraries.
    r"MemoryError|out of memory|DefaultCPUAllocator|_ALLOC_FAILED"
    # C, C++, ITK and OpenBLAS.
    r"|cannot allocate memory|bad[_ ]alloc|failed to allocate|memory allocation.* failed"
    # Windows: not enough memory, and a paging file that is too small.
    r"|\[WinError (8|14|1455)\]",
    re.IGNORECASE,
)
_SPARE_BYTES = 256 * 2**20


class BapmosError(Exception):
    """A user's mistake or a limit of their machine: one line with the cause, then the remedy."""


def explain(error: BaseException) -> str | None:
    """The line to show a user for `error`, or None if it is a defect in this program."""
    if out_of_memory(error):
        return OUT_OF_MEMORY
    text = _PASSWORD.sub(r"\1:***@", " ".join(str(error).split()))
    if isinstance(error, BapmosError):
        return text
    if isinstance(error, OSError):
        where = f" at {error.filename}" if error.filename else ""
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return f"The disk is full{where}. Free some space and run the command again."
        return f"{error.strerror or text}{where}. Check the path and its permissions."
    return None


def flaw(error: BapmosError | OSError) -> str:
    """Why an input is passed over. A lack of memory is no flaw of the input's, and is raised."""
    if out_of_memory(error):
        raise error
    return str(explain(error))


def out_of_memory(error: BaseException) -> bool:
    """Whether `error` came of a lack of memory, even if it blames a file. Ask while handling it."""
    foreign = False
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, OSError) and cause.filename:
            # The system has said what is wrong, and the text holds a name of the user's.
            return cause.errno == errno.ENOMEM
        if not isinstance(cause, BapmosError):
            foreign = True
            if isinstance(cause, MemoryError) or tells_of_no_memory(str(cause)):
                return True
        cause = cause.__cause__
    # Many failures do not say why: a library does not load, a thread does not start, oneDNN
    # "could not create a primitive". Each has other causes too, so the system is asked.
    return foreign and not _has_spare_memory()


def tells_of_no_memory(text: str) -> bool:
    """Whether a library's message, or a process's last words, say that an allocation failed."""
    return bool(_NO_MEMORY.search(text))


def _has_spare_memory() -> bool:
    try:
        # Private, so that every limit counts it. It is never touched, and so costs nothing.
        mmap.mmap(-1, _SPARE_BYTES, access=mmap.ACCESS_COPY).close()
    except (OSError, MemoryError):
        return False
    return True
