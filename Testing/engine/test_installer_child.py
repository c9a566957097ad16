"""The installer's child, with the real pip, on wheels and a server made here."""

import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from BAPMOSLib.InstallerChild import UNPACKING, explainPip
from support.wheels import build_wheel, installed, site_packages

MODULE_FOLDER = Path(__file__).parents[2] / "BAPMOS"


@pytest.fixture
def prefix(tmp_path):
    return tmp_path / "Slicer für Ärzte"


@pytest.fixture
def wheels(tmp_path):
    return tmp_path / "Pakete größe 包"


@pytest.fixture
def install(prefix, tmp_path):
    """Returns the child's events. Its input is closed at the first for which `cancel_at` holds."""
    (tmp_path / "temp").mkdir()
    environment = {
        **{name: value for name, value in os.environ.items() if not name.startswith("PIP_")},
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_NO_CACHE_DIR": "1",
        "PIP_PREFIX": str(prefix),
        "PYTHONPATH": os.pathsep.join(map(str, [MODULE_FOLDER, site_packages(prefix)])),
        "PYTHONUTF8": "1",
        "TMPDIR": str(tmp_path / "temp"),
        "no_proxy": "127.0.0.1",
    }

    def run(*arguments, cancel_at=lambda event: False):
        command = [sys.executable, "-m", "BAPMOSLib.InstallerChild", "pip", *arguments, "--events"]
        events = []
        with subprocess.Popen(
            command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as child:
            for line in child.stdout:
                events.append(json.loads(line))
                if cancel_at(events[-1]):
                    child.stdin.close()
        return events

    return run


@contextmanager
def stalling_server():
    """Sends a tenth of any file and then waits, as a slow network does."""
    release = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", "10000000")
            self.end_headers()
            self.wfile.write(bytes(1_000_000))
            release.wait(60)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            release.set()


def test_a_bundled_package_keeps_its_version(install, prefix, wheels):
    offline = "--no-index", f"--find-links={wheels}"
    build_wheel(wheels, "bundled", "1.0")
    install(*offline, "bundled")
    build_wheel(wheels, "bundled", "2.0")
    build_wheel(wheels, "wanted", "2.0", requires=["bundled>=2"])

    refusal = install(*offline, "wanted")[-1]["message"]
    assert "would replace" in refusal
    assert "bundled==1.0" in refusal
    assert installed(prefix) == {"bundled-1.0"}

    build_wheel(wheels, "wanted", "1.0", requires=["bundled"])
    assert install(*offline, "wanted")[-1] == {"event": "done"}
    assert installed(prefix) == {"bundled-1.0", "wanted-1.0"}


def test_a_missing_wheel_is_named_and_nothing_is_installed(install, prefix, wheels):
    build_wheel(wheels, "wanted", requires=["forgotten"])
    message = install("--no-index", f"--find-links={wheels}", "wanted")[-1]["message"]
    assert message.startswith("No wheel of forgotten ")
    assert not installed(prefix)


def test_an_unreachable_server_suggests_files(install):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        index = f"--index-url=http://127.0.0.1:{closed.getsockname()[1]}"
        message = install(index, "--retries=1", "wanted")[-1]["message"]
    assert "cannot be reached" in message
    assert "install from files" in message


def test_a_download_shows_its_bytes_and_a_cancel_leaves_nothing(install, prefix, tmp_path):
    with stalling_server() as address:
        wheel = f"wanted @ {address}/wanted-1.0-py3-none-any.whl"
        events = install("--no-index", wheel, cancel_at=lambda event: event.get("total"))
    assert {"event": "progress", "stage": "Downloading wanted", "done": 0, "total": 10**7} in events
    assert events[-1]["event"] == "error"
    assert not installed(prefix)
    assert not any((tmp_path / "temp").iterdir())


def test_a_cancel_while_unpacking_leaves_no_half_package(install, prefix, wheels):
    wheel = build_wheel(wheels, "wanted", files=500)
    events = install("--no-index", wheel, cancel_at=lambda event: event.get("stage") == UNPACKING)
    assert events[-1] == {"event": "done"}
    assert len(list(site_packages(prefix).glob("wanted/*.py"))) == 500


@pytest.mark.parametrize(
    ("error", "remedy"),
    [
        ("[Errno 28] No space left on device", "Free some space"),
        ("[WinError 112] Es steht nicht genug Speicherplatz zur Verfügung", "Free some space"),
        ("[WinError 5] Zugriff verweigert: 'C:\\\\Programme'", "folder of your own"),
        ("something {new}", "(ERROR: something {new})"),
    ],
)
def test_a_failure_is_explained_in_any_language(error, remedy):
    assert remedy in explainPip(f"Collecting wanted\nERROR: {error}\n")
