"""Where a search's trials are kept: a journal file, or a PostgreSQL database."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import optuna
import sqlalchemy
from filelock import FileLock
from optuna.exceptions import StorageInternalError
from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from bapmos.errors import BapmosError

JOURNAL = "trials.journal"
_FORM = "postgresql://USER@HOST:PORT/DATABASE"
_TIMEOUT_SECONDS = 20
_OPENING_LOCK = int.from_bytes(b"bapmos")


class _JournalLock:
    """Optuna's own locks outlive a killed worker, and need symbolic links or leave files behind."""

    def __init__(self, journal: Path) -> None:
        self._journal, self._lock = journal, FileLock(f"{journal}.lock")

    def acquire(self) -> bool:
        """Take the lock, and drop any line that a kill or a full disk left half written."""
        self._lock.acquire()
        try:
            with self._journal.open("rb+") as stream:
                size = stream.seek(0, os.SEEK_END)
                stream.seek(max(0, size - 1))
                if stream.read() not in (b"", b"\n"):
                    stream.seek(0)
                    stream.truncate(stream.read().rfind(b"\n") + 1)
        except OSError:
            self._lock.release()
            raise
        return True

    def release(self) -> None:
        """Let the next writer in."""
        self._lock.release()


def database_address(text: str) -> sqlalchemy.URL:
    """The address that `--storage` gave, with the password from PGPASSWORD if it has none."""
    try:
        url = sqlalchemy.make_url(text)
    except (ArgumentError, ValueError):
        url = None
    # With a bare @ in a password, the rest of it would be taken for the host, and shown.
    if not url or text.count("@") > 1 or not (url.host and url.username and url.database):
        raise BapmosError(
            f"The storage is not a database's address. Write it as {_FORM}, and put the password"
            " in the variable PGPASSWORD."
        )
    if url.get_backend_name() not in ("postgresql", "postgres") or url.query:
        raise BapmosError(f"The storage must be PostgreSQL, with no options. Write it as {_FORM}.")
    password = url.password or os.environ.get("PGPASSWORD")
    return url.set(drivername="postgresql+pg8000", password=password)


@contextmanager
def open_storage(folder: Path, address: sqlalchemy.URL | None = None) -> Iterator[BaseStorage]:
    """The database at `address`, or the journal in `folder`. Its failures become BapmosErrors."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    if address is None:
        folder.mkdir(parents=True, exist_ok=True)
        journal = folder / JOURNAL
        lock = _JournalLock(journal)
        try:
            storage = JournalStorage(JournalFileBackend(str(journal), lock))  # type: ignore[arg-type]
        except (ValueError, KeyError) as error:
            raise BapmosError(f"{journal} is damaged. Search into a new folder.") from error
        yield storage
        return
    try:
        database = _connect(address)
        try:
            yield database
        finally:
            database.engine.dispose()
    except (SQLAlchemyError, StorageInternalError) as error:
        raise BapmosError(
            f"The database {address.database} on {address.host} failed: {_cause(error)}. Check the"
            " server, the address and the password, and run the same command again."
        ) from None


def _connect(address: sqlalchemy.URL) -> RDBStorage:
    # The password goes to the driver alone, so that nothing which shows the address can show it.
    bare = address._replace(password=None).render_as_string()
    given = {"password": address.password or "", "timeout": _TIMEOUT_SECONDS}
    engine = sqlalchemy.create_engine(bare, connect_args=given, poolclass=sqlalchemy.NullPool)
    # Workers that start together would race to create the tables.
    with engine.begin() as turn:
        turn.execute(sqlalchemy.text(f"SELECT pg_advisory_xact_lock({_OPENING_LOCK})"))
        return RDBStorage(bare, {"connect_args": given, "pool_pre_ping": True})


def _cause(error: BaseException) -> str:
    """The server's or the driver's own words."""
    inner = getattr(error, "orig", None) or getattr(error.__cause__, "orig", None) or error
    detail = inner.args[0] if inner.args else type(inner).__name__
    return str(detail.get("M", "") if isinstance(detail, dict) else detail).rstrip(". ")
