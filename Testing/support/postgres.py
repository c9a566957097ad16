"""A real PostgreSQL server on this machine's loopback, for as long as a test needs it."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path


def programs():
    """The folder of PostgreSQL's server programs, which Debian keeps off PATH; or None."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=""
    )
    return Path(found).resolve().parent if found else None


@contextmanager
def server(user, password):
    """Yield the port of a new server that has the database `postgres` and that one user."""
    # The server refuses to run as root.
    account = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as scratch, socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port, data, secret = probe.getsockname()[1], Path(scratch, "data"), Path(scratch, "secret")
        probe.close()
        secret.write_text(password, "utf-8")
        if account:
            shutil.chown(scratch, account)

        def run(name, *arguments):
            line = [programs() / name, "-D", data, *arguments]
            subprocess.run(line, check=True, user=account, cwd=scratch, stdout=subprocess.DEVNULL)

        run("initdb", "-U", user, f"--pwfile={secret}", "-A", "scram-sha-256", "--no-sync")
        options = (
            f"-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off"
        )
        run("pg_ctl", "-o", options, "-l", Path(scratch, "log"), "-w", "start")
        try:
            yield port
        finally:
            run("pg_ctl", "-m", "immediate", "stop")
