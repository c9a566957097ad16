"""`bapmos ARGUMENTS --events`, stopped at a chosen event, so that no test races with its child.

    python steered.py EVENT GATE ARGUMENTS

The event is the first progress whose "STAGE: DONE" starts with EVENT. Once it is printed, the
command waits until the file GATE exists. With `NO_MEMORY` for a gate, it runs out of memory there.
"""

import sys
import time
from pathlib import Path

NO_MEMORY = "no-memory"


def arguments(event, gate, *command):
    """What to give a Python."""
    return ["-P", __file__, event, *map(str, (gate, *command))]


def leave_memory(spare_bytes):
    """Let this process have little more than it has. Linux only."""
    import resource

    import psutil

    limit = psutil.Process().memory_info().data + spare_bytes
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))


def main(chosen, gate, *command):
    from bapmos import cli
    from bapmos.cli import reporting

    emit = reporting.emit

    def emit_and_stop(event, **fields):
        emit(event, **fields)
        if event != "progress" or not f"{fields['stage']}: {fields['done']}".startswith(chosen):
            return
        if gate == NO_MEMORY:
            import torch

            leave_memory(2**25)
            # Which of the training's own allocations would fail first is up to the allocator.
            torch.empty(2**30)
        while not Path(gate).exists():
            time.sleep(0.05)

    reporting.emit = emit_and_stop
    return cli.main(command)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
