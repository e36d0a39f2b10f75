"""Opening the file: waiting for it, telling its format, creating it and migrating it."""

import os
import re
import shutil
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic, sleep

import duckdb
from duckdb import DuckDBPyConnection
from locket import lock_file

from covaria.registry.errors import Busy, RegistryError, Rejected
from covaria.registry.privacy import PRIVATE, touch

PATIENCE = 20.0
FORMATS = sorted((Path(__file__).parent / "formats").glob("*.sql"))
"""File n turns format n - 1 into format n."""

_VIEWS = Path(__file__).with_name("views.sql")
_CONFIG: dict[str, str | bool | int | float | list[str]] = {
    "storage_compatibility_version": "v1.0.0",  # So that DuckDB 1.1 opens the file.
    "default_block_size": 16384,
    "autoinstall_known_extensions": False,
    "python_enable_replacements": False,
    "threads": 1,  # While rows are written, the other cores are fitting.
    "disabled_compression_methods": "fsst",  # It doubles a checkpoint's time, to save 5% of a file.
}
_ROW_GROUP = 16384
"""DuckDB merges rows in memory, a group at a time. Its usual 122,880 fits take over 400 MB."""
_HELD = re.compile("set lock|already (open|attached)|different configuration")
"""DuckDB's own words, which no locale changes. The system's, which follow them, are not read."""
# A POSIX lock belongs to a whole process, and so does not keep its threads apart.
_TURN = threading.RLock()
_spare: list[DuckDBPyConnection] = []
"""An instance of DuckDB that holds no file. Starting one takes five times as long as attaching."""


@contextmanager
def opened(
    path: Path, patience: float = PATIENCE, write: bool = False
) -> Iterator[DuckDBPyConnection]:
    """A connection to a registry of today's format. One that is opened to write may be new."""
    with _TURN, _reporting(path):
        if write and not path.exists():
            with _sole_creator(path):
                if not path.exists():
                    with created(path) as connection:
                        yield connection
                    return
        with _connect(path, patience, write) as connection:
            if _format(connection, path) == len(FORMATS):
                with _logged(path, write):
                    yield connection
                return
        if not write and not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
            # An archive is read through a migrated copy.
            with (
                TemporaryDirectory() as folder,
                opened(shutil.copyfile(path, Path(folder, "copy"))) as copy,
            ):
                yield copy
            return
        with _connect(path, patience, write=True) as connection:
            _migrate(connection, path)
        with _connect(path, patience, write) as connection, _logged(path, write):
            yield connection


@contextmanager
def created(path: Path) -> Iterator[DuckDBPyConnection]:
    with drafted(path) as draft, duckdb.connect(draft, config=_CONFIG) as connection:
        draft.chmod(PRIVATE)
        with _logged(draft):
            _upgrade(connection, 0)
            yield connection
            connection.execute("CHECKPOINT")  # Closing would hide a failure.


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """Where to build a new database, which takes its name only when it is whole."""
    draft = Path(f"{path}.draft")
    _remove(draft)
    try:
        yield draft
        _remove(path)
        os.replace(draft, path)
    finally:
        _remove(draft)


def own_views(connection: DuckDBPyConnection) -> None:
    """The chain does not cover the views in the file, so they are set aside for today's."""
    connection.execute(_VIEWS.read_text("utf-8").replace("OR REPLACE VIEW", "OR REPLACE TEMP VIEW"))


def literal(text: object) -> str:
    """For the statements that take no parameters."""
    return "'" + str(text).replace("'", "''") + "'"


@contextmanager
def _logged(path: Path, write: bool = True) -> Iterator[None]:
    """DuckDB would make its log of changes for all to read, unless it finds one."""
    log = Path(f"{path}.wal")
    if write:
        touch(log, path)
    try:
        yield
    finally:
        with suppress(OSError):
            if write and not log.stat().st_size:
                log.unlink()


@contextmanager
def _sole_creator(path: Path) -> Iterator[None]:
    try:
        with lock_file(f"{path}.lock"):
            yield
    finally:
        if path.exists():
            with suppress(OSError):
                os.unlink(f"{path}.lock")


@contextmanager
def _reporting(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, duckdb.OperationalError, duckdb.FatalException) as error:
        raise RegistryError(
            f"Cannot use {path}: {error}\nIts rows are kept. If the disk is full, make room."
        ) from None
    except duckdb.Error as error:
        raise _damaged(path, error) from None
    except RuntimeError as error:
        if str(error) == "Query interrupted":  # What DuckDB makes of Ctrl-C.
            raise KeyboardInterrupt from None
        raise


@contextmanager
def _connect(path: Path, patience: float, write: bool) -> Iterator[DuckDBPyConnection]:
    """An instance is kept only if all went well. A user's query has locked its settings."""
    with ExitStack() as closing:
        instance = closing.enter_context(_attached(path, patience, write))
        with instance.cursor() as connection:
            yield connection.execute("USE registry" if write else "USE registry; RESET threads")
        with suppress(duckdb.InvalidInputException):
            _spare.append(instance.execute("SET threads = 1; DETACH registry"))
            closing.pop_all()


def _attached(path: Path, patience: float, write: bool) -> DuckDBPyConnection:
    # The prefix stops DuckDB from taking a CSV or SQLite file for a database.
    deadline, name = monotonic() + patience, literal(f"duckdb:{path}")
    options = f"ROW_GROUP_SIZE {_ROW_GROUP}" if write else "READ_ONLY"
    while True:
        try:
            instance = _spare.pop() if _spare else duckdb.connect(config=_CONFIG)
            return instance.execute(f"ATTACH {name} AS registry ({options})")
        except duckdb.Error as error:
            why = str(error)
        except UnicodeDecodeError as error:  # Windows words its part in the local code page.
            why = error.object.decode(errors="replace")
        if not _is_held(path, why, write):
            raise _unopened(path, why)
        if monotonic() > deadline:
            raise Busy(f"Another program holds {path}.\nClose it there.")
        sleep(0.01)


def _is_held(path: Path, why: str, write: bool) -> bool:
    """On Windows a held file cannot be opened, though it is there and we have the right to."""
    allowed = path.is_file() and os.access(path, os.W_OK if write else os.R_OK)
    return bool(_HELD.search(why)) or ("Cannot open file" in why and allowed)


def _unopened(path: Path, why: str) -> RegistryError:
    if "Cannot open file" in why and path.is_file():
        return RegistryError(f"Cannot use {path}: {why}\nIts rows are kept. Check its permissions.")
    if path.is_file():
        with path.open("rb") as file:
            if file.read(12)[8:] == b"DUCK":
                return _damaged(path, why)
    return _foreign(path, f" ({why})")


def _damaged(path: Path, why: object) -> RegistryError:
    return RegistryError(
        f"{path} is damaged: {why}\n"
        "It was left as it is. Put an export or a backup in its place, or move it aside to start "
        "a new registry. Journals beside it then enter that one."
    )


def _foreign(path: Path, detail: str = "") -> Rejected:
    return Rejected(
        f"{path} is not a Covaria registry{detail}.\n"
        "It was left as it is. Name another file with --registry."
    )


def _format(connection: DuckDBPyConnection, path: Path) -> int:
    try:
        [(found,)] = connection.execute("SELECT format FROM covaria_registry").fetchall()
    except (duckdb.ProgrammingError, ValueError):
        raise _foreign(path) from None
    if found > len(FORMATS):
        raise Rejected(
            f"{path} has format {found}, from a newer Covaria; this one reads up to {len(FORMATS)}."
            "\nIt was left as it is. Upgrade Covaria, or name another file with --registry."
        )
    return int(found)


def _migrate(connection: DuckDBPyConnection, path: Path) -> None:
    found = _format(connection, path)
    if found < len(FORMATS):
        backup = Path(f"{path}.format{found}.{os.urandom(3).hex()}.backup")
        connection.execute(f"ATTACH {literal(backup)} AS covaria_backup")
        backup.chmod(PRIVATE)
        with _logged(backup):
            connection.execute(
                "COPY FROM DATABASE registry TO covaria_backup;"
                "CHECKPOINT covaria_backup; DETACH covaria_backup"
            )
        _upgrade(connection, found)


def _upgrade(connection: DuckDBPyConnection, found: int) -> None:
    steps = "\n".join(file.read_text("utf-8") for file in [*FORMATS[found:], _VIEWS])
    connection.execute(
        f"BEGIN; {steps} UPDATE covaria_registry SET format = {len(FORMATS)}; COMMIT"
    )


def _remove(path: Path) -> None:
    path.unlink(missing_ok=True)
    Path(f"{path}.wal").unlink(missing_ok=True)
