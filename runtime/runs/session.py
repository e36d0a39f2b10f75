"""One recorded run, from its start to its ending, however it ends.

with recorded("study", request) as session:
    earlier = session.earlier(lambda reader: reader.fits_with(key)) or []
    session.accept(Setup(key, ...))
    session.add(*records)
return StudyRun(session.stored)
"""

import json
import logging
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from time import perf_counter
from typing import TypeVar

from covaria import __version__
from covaria.compiler.errors import Refusal, unquoted
from covaria.compiler.model.describe import prior_note
from covaria.compiler.settings.table import resolved
from covaria.compiler.spec import Spec
from covaria.registry.errors import Busy, RegistryError
from covaria.registry.privacy import restrict
from covaria.registry.reader import Reader, exists, reading
from covaria.registry.records import Data, Ending, Failure, Record, Run, Setup, Structure, now
from covaria.registry.streak import streak
from covaria.registry.writer import Writer
from covaria.runtime.engine.version import ENGINE
from covaria.runtime.runs.facts import ESTIMATE_KEYS, FILES, READING_NOTES, StoredFile
from covaria.runtime.runs.location import refusing
from covaria.runtime.runs.request import Request
from covaria.runtime.runs.stored import Stored, user

T = TypeVar("T")

LIBRARIES = ("duckdb", "lark", "llvmlite", "numba", "numpy", "pandas", "pyarrow", "scipy", "sympy")
PATIENCE = 5.0


class Session:
    def __init__(self, kind: str, request: Request) -> None:
        self.kind, self.request = kind, request
        self.destination = request.replay_into or request.registry
        self.stored = Stored("", request.registry)
        """What was added, but for data and the rows of replicates."""
        self.status = "completed"
        self.seconds = {"compile": 0.0, "estimate": 0.0, "standard_errors": 0.0}
        self._started_at, self._start = now(), perf_counter()
        self._writer: Writer | None = None
        self._checked = False

    def earlier(self, ask: Callable[[Reader], T]) -> T | None:
        """Reads what this run may reuse. None if there is no registry, or it is to be ignored."""
        path, found = self.request.registry, None
        try:
            with refusing():
                if not self.request.replay_into and exists(path):
                    with reading(path, PATIENCE) as reader:
                        found = None if self.request.restart else ask(reader)
        except Busy:
            logging.getLogger("covaria").warning(f"{path} is in use, so nothing is reused.")
        self._checked = True
        return found

    def accept(self, setup: Setup) -> None:
        """Records the setup, and what was read of each file from `request.source`."""
        self.begin()
        files, contents = {}, []
        for key, source in self.request.sources.items():
            if source.path:
                with refusing():
                    restrict(self.request.registry, source.path)
            part = source.stored()
            extract = part.sha256 if part.sha256 != source.sha256 else None
            files[key] = StoredFile(source.name, source.sha256, extract)
            contents.append(Data(part.sha256, part.content))
        self.add(setup, FILES.of(files), *contents)

    def add(self, *records: Record) -> None:
        """A kill keeps all of these records or none. A structure is kept once."""
        known = self.stored.rows(Structure)
        new = dict.fromkeys(r for r in records if isinstance(r, Structure) and r not in known)
        records = (*new, *(record for record in records if not isinstance(record, Structure)))
        self.begin().add(*records)
        self.stored.extend(
            record
            for record in records
            if getattr(record, "replicate", None) is None and not isinstance(record, Data)
        )

    def fail(self, cause: str, message: str) -> None:
        self.status = "failed"
        self.add(Failure(cause, message))

    @contextmanager
    def timing(self, work: str) -> Iterator[None]:
        start = perf_counter()
        yield
        self.seconds[work] = self.seconds.get(work, 0.0) + perf_counter() - start

    def begin(self) -> Writer:
        """Put off until needed, so that one opening both checks the file and finds stored fits."""
        if self._writer is None:
            if not (self._checked or streak(self.destination).is_loop):
                self.earlier(lambda _: None)
            self._writer = Writer(self.destination)
            self.stored.run_id = self._writer.run_id
            self.add(self._run())
        return self._writer

    def end(self, status: str, *why: Failure) -> None:
        with self.begin():
            seconds = self.seconds | {"total": perf_counter() - self._start}
            self.add(*why, Ending(status, now(), seconds))

    def _run(self) -> Run:
        request, text = self.request, ""
        with suppress(Refusal):
            text = request.spec_text
        return Run(
            self.kind,
            self._started_at,
            request.file,
            text,
            request.overrides,
            *environment(),
            request.parent,
            json.dumps(request.options) if request.options else None,
            user(),
        )


@contextmanager
def recorded(kind: str, request: Request) -> Iterator[Session]:
    session = Session(kind, request)
    try:
        notes = [prior_note(request.spec.model)] if request.spec.model.priors else []
        if stream := request.spec.stream:
            if stream.unfit:
                raise stream.unfit
            session.add(ESTIMATE_KEYS.of(dict(stream.keys)))
            notes += stream.notes
        if notes:
            session.add(READING_NOTES.of(notes))
        yield session
    except BaseException as error:
        with suppress(RegistryError):  # The first error is the one to tell.
            session.end(*_ending(error))
        raise
    session.end(session.status)


@cache
def environment() -> tuple[str, str, str, dict[str, str], str]:
    """The versions of Covaria, Python, the engine and the libraries, and the platform."""
    libraries = {name: version(name) for name in LIBRARIES}
    system = f"{platform.system()} {platform.machine()}"
    return __version__, platform.python_version(), ENGINE, libraries, system


def key_of(*parts: object) -> str:
    """A hash of these values, which JSON must hold, and of all that computes with them."""
    return sha256(json.dumps([parts, environment()]).encode()).hexdigest()


def settings_text(spec: Spec, **more: object) -> str:
    blocks = {"data": resolved(spec.data), "control": resolved(spec.control)}
    return json.dumps(blocks | {name: resolved(settings) for name, settings in more.items()})


def _ending(error: BaseException) -> tuple[str, Failure]:
    if isinstance(error, Refusal):
        return "refused", Failure("refused", unquoted(str(error)))
    if isinstance(error, Exception):
        return "failed", Failure("error", f"{type(error).__name__}: {error}")
    return "interrupted", Failure("interrupted", "The run was stopped before it finished.")
