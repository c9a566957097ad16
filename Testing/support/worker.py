"""The real worker as a child of the tests, in place of Qt's process and event loop."""

import contextlib
import queue
import subprocess
import sys
import threading
import time

from bapmos.worker.client import WORKER_ARGUMENTS


class Child:
    def __init__(self, arguments, events, on_output, on_ended):
        self.process = subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.closed = False

        def read():
            with self.process.stdout as output:
                while data := output.read1():
                    events.put(lambda data=data: self.closed or on_output(data))
            self.process.wait()
            events.put(lambda: self.closed or on_ended())

        threading.Thread(target=read, daemon=True).start()

    def write(self, data):
        with contextlib.suppress(OSError):  # Its end is reported by the reader.
            self.process.stdin.write(data)
            self.process.stdin.flush()

    def close(self):
        self.closed = True
        with contextlib.suppress(OSError):
            self.process.stdin.close()


class Workers:
    """`launch` is a client's launcher. Answers are delivered only inside `run_until`."""

    def __init__(self, arguments=WORKER_ARGUMENTS):
        self.children = []
        self._arguments = [sys.executable, *arguments]
        self._events = queue.Queue()

    def launch(self, on_output, on_ended):
        self.children.append(Child(self._arguments, self._events, on_output, on_ended))
        return self.children[-1]

    def run_until(self, condition, tick=lambda: None, seconds=240):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, "The worker never answered."
            with contextlib.suppress(queue.Empty):
                self._events.get(timeout=0.02)()
            tick()
