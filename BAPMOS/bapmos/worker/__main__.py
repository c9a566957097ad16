"""`python -m bapmos.worker`: answer requests on the standard streams until the input closes."""

import os
import sys
import threading
from io import BufferedReader
from typing import Any, BinaryIO

_CHUNK_BYTES = 1 << 20
_SECONDS_TO_FINISH_WRITING = 5


def _take_streams() -> tuple[BufferedReader, BinaryIO]:
    """The standard input and output, put out of every library's reach.

    Prints, from Python or from C, go to standard error. On Windows, a library that so much as
    looks at a standard input that is being read would hang.
    """
    sys.stdout.flush()
    streams = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return streams


def main() -> None:
    requests, answers = _take_streams()
    # By default torch's threads spin while they wait for each other. With the parent rendering on
    # the same cores, that makes a prompt ten times slower.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

    from bapmos.worker import chores
    from bapmos.worker.engine import Engine
    from bapmos.worker.lane import Lane
    from bapmos.worker.messages import CODEC, Call, Cancel, Hold, ImageRequest, Look
    from bapmos.worker.wire import FrameReader

    writing = threading.Lock()

    def send(message: Any) -> None:
        frame = CODEC.dumps(message)
        with writing:
            answers.write(frame)
            answers.flush()

    # Files and measurements have a thread of their own: they cannot pause for a click.
    engine = Engine()
    model_lane, chore_lane = lanes = Lane(engine.handle, send), Lane(chores.handle, send)
    reader = FrameReader()
    while data := requests.read1(_CHUNK_BYTES):
        for message in map(CODEC.loads, reader.feed(data)):
            match message:
                case Call(number, ImageRequest() as request):
                    model_lane.submit(number, request)
                case Call(number, request):
                    chore_lane.submit(number, request)
                case Look(index):
                    engine.visible_index = index
                case Cancel(number):
                    for lane in lanes:
                        lane.cancel(number)
                case Hold(seconds):
                    for lane in lanes:
                        lane.hold(seconds)
    chore_lane.drain(_SECONDS_TO_FINISH_WRITING)
    os._exit(0)  # An orderly exit would wait for torch's threads, or crash under them.


if __name__ == "__main__":
    main()
