"""What may be logged of a child's failure: where in the code it happened, and no data."""

import re

_FRAME = re.compile(r'  File ".*?([\w.-]+\.py)", line (\d+), in ([\w<>.]+)')
_EXCEPTION = re.compile(r"([A-Za-z_][\w.]*)(?::|$)")


def withoutData(log: str) -> str:
    """The frames and exception types in `log`. Messages and warnings may name a patient."""
    kept, inTraceback = [], False
    for line in log.splitlines():
        if frame := _FRAME.fullmatch(line):
            kept.append("  {}:{} in {}".format(*frame.groups()))
            inTraceback = True
        elif inTraceback and not line.startswith(" "):
            inTraceback = False
            if exception := _EXCEPTION.match(line):
                kept.append(exception[1])
    return "\n".join(kept)
