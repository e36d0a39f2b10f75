"""What is asked of a run, from a caller or from the record of an earlier one."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypedDict

from covaria.compiler.errors import Refusal
from covaria.compiler.settings.control import Control
from covaria.compiler.spec import Spec, read_spec, spec_source
from covaria.registry.reader import Reader
from covaria.runtime.data.source import Source, source_of
from covaria.runtime.runs.facts import FILES
from covaria.runtime.runs.location import File, read, registry_path
from covaria.runtime.runs.stored import Stored

if TYPE_CHECKING:
    from pandas import DataFrame

Data: TypeAlias = "File | DataFrame"
DATA = "data"
"""The name, among a run's files, of its event data."""
_read_spec = lru_cache(maxsize=4)(read_spec)
"""A loop of runs in Python mostly has one spec."""


class Progress(Protocol):
    def __call__(self, doing: str, done: int, total: int | None = None, /) -> None: ...


class Running(TypedDict, total=False):
    """Keywords that have no bearing on the result."""

    workers: int | None
    scheduler: str | None
    registry: File | None
    restart: bool
    progress: Progress | None


class Options(Running, total=False):
    """The keywords of every function that runs a spec."""

    data: "Data | None"
    set: "list[str] | tuple[str, ...]"
    start: File | None
    confirm: Callable[[str], bool] | None


@dataclass(frozen=True, eq=False)
class Request:
    file: str
    text: str | None = None
    """The spec, if it is not to be read from `file`."""
    overrides: tuple[str, ...] = ()
    data: "Data | None" = None
    registry: Path = field(default_factory=registry_path)
    workers: int | None = None
    restart: bool = False
    progress: Progress | None = None
    confirm: Callable[[str], bool] | None = None
    parent: str | None = None
    """The run that this one examines."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """Arguments of one kind of run that bear on its result. They are stored, and replayed."""
    files: Mapping[str, Source] = field(default_factory=dict)
    """Stored files, which take the place of those on disk."""
    replay_into: Path | None = None
    """A replay is recorded here and writes no other file. It still reads `registry`."""
    scheduler: str | None = None
    """The address of a Dask scheduler, whose workers then run the replicates."""

    @classmethod
    def of(cls, spec: File, options: Options) -> "Request":
        """`spec` is a path, or the text of a spec, whose paths are then relative to here."""
        check_keywords(options, Options.__optional_keys__)
        if (workers := options.get("workers")) is not None and workers < 1:
            raise Refusal(f"workers is {workers}", "Give 1 or more.")
        is_text = isinstance(spec, str) and (("{" in spec and "}" in spec) or "\n$" in spec)
        text = str(spec) if is_text else None
        if text and text.endswith(".model"):
            text = None
        request = cls(
            "spec" if text else str(Path(spec)),
            text,
            tuple(options.get("set", ())),
            options.get("data"),
            registry_path(options.get("registry")),
            workers,
            options.get("restart", False),
            options.get("progress"),
            options.get("confirm"),
            scheduler=options.get("scheduler"),
        )
        return request.started(start) if (start := options.get("start")) else request

    def started(self, ext: File) -> "Request":
        """NONMEM's final estimates become overrides, so that a replay does without the file."""
        from covaria.compiler.nonmem.results import read_final, starting

        spec = read_spec(self.spec_text, self.file)
        if not spec.stream:
            remedy = "For a spec, use --set ini.NAME=VALUE, or convert the stream with --start."
            raise Refusal("--start needs a control stream, whose estimates are numbered", remedy)
        values = starting(spec.model, spec.stream.keys, read_final(Path(ext)))
        return replace(self, text=self.spec_text, overrides=(*values, *self.overrides))

    @classmethod
    def again(cls, reader: Reader, stored: Stored) -> "Request":
        """A recorded run's request, which needs nothing outside the registry."""
        run = stored.run
        return cls(
            run.spec_file,
            run.spec_text,
            run.overrides,
            registry=reader.path,
            parent=run.parent_run_id,
            options=stored.options,
            files={
                key: Source(
                    file.name, reader.data(file.extract or file.sha256).content, origin=file.sha256
                )
                for key, file in stored[FILES].items()
            },
        )

    @classmethod
    def recalled(cls, stored: Stored) -> "Request":
        with read(stored.registry) as reader:
            return cls.again(reader, stored)

    @cached_property
    def spec_text(self) -> str:
        return spec_source(self.file) if self.text is None else self.text

    @cached_property
    def spec(self) -> Spec:
        return _read_spec(self.spec_text, self.file, self.overrides)

    def threaded(self, control: Control) -> Control:
        """A lone fit spreads its subjects over the workers. An examination shares out its own."""
        return replace(control, threads=1 if self.parent else self.workers or control.threads)

    def source(self, name: str = DATA, sheet: str | None = None) -> Source:
        """The event data, or another file by the name that the spec gives it.

        A sheet other than the spec's own counts as another file, since each is stored alone.
        """
        own = sheet is None or (name, sheet) == (DATA, self.spec.data.sheet)
        key = name if own else f"{name}, sheet {sheet}"
        if key not in self._sources:
            stored = self.files.get(key) or self.files.get(name)
            self._sources[key] = stored or source_of(self._located(name))
        return self._sources[key]

    @property
    def sources(self) -> Mapping[str, Source]:
        """The files that were read so far."""
        return self._sources

    @cached_property
    def _sources(self) -> dict[str, Source]:
        return {}

    def _located(self, name: str) -> Data:
        if name != DATA:
            return Path(self.file).parent / name
        data = self.spec.data_path if self.data is None else self.data
        if data is None:
            remedy = 'Give --data FILE, or add data({ file <- "data.csv" }).'
            raise Refusal(f"{self.file} names no data", remedy)
        return data


def several(names: str | Iterable[str]) -> list[str]:
    """Of a keyword that takes one name or more."""
    return [names] if isinstance(names, str) else [*names]


def check_keywords(given: Iterable[str], known: frozenset[str]) -> None:
    if unknown := set(given) - known:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
