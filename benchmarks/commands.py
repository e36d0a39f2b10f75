"""Each command and API call, on a trial of the usual size and on one of ten times that."""

import shlex
import shutil
from collections.abc import Mapping
from contextlib import chdir
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import covaria
from benchmarks import workloads as w
from benchmarks.bench import Bench
from benchmarks.fits import LINEAR
from benchmarks.measure import COVARIA, Measured, here, job, measure
from benchmarks.studies import STUDY
from benchmarks.tables import Row, Rows, at_most, figure

SPEC, DATA = "trial.model", "trial.csv"
RUNS = {
    "FIT": ("fit", SPEC),
    "SEARCH": ("scm", SPEC),
    "STREAM": ("fit", "trial.ctl"),
    "STUDY": ("study", "study.model"),
}
"""An argument of one of these names stands for the id of that run."""
SAVED_BY = {"fit": "save", "simulate": "to_csv", "replicate": "to_csv"}
"""These functions take no `out`: a method of their result writes it."""
AFRESH = {"restart": True, "workers": 1}
STRATEGIES = ("forward", "backward", "exhaustive", "lasso", "full", "frem")
SEARCHES = [*(f"searchType={name}" for name in STRATEGIES), "scopeReduction=TRUE"]
REGIMENS = """
scenarios({ dose <- c(50, 100, 200) })
design({ subjects <- %d; dose(dose, ii = 24, ss = 1) })
"""
_outputs = count()


class Call(NamedTuple):
    words: str
    """The command, and its arguments."""
    label: str = ""
    options: Mapping[str, Any] = {}
    subjects: int = 100
    growth: float = LINEAR

    def command(self) -> Measured:
        name, arguments, options = self._resolved()
        words = [COVARIA, name, *arguments]
        for option, value in options.items():
            words += [f"--{option}"] if value is True else [f"--{option}", value]
        return measure(words)

    def api(self) -> Measured:
        name, arguments, options = self._resolved()
        function = getattr(covaria, "replicate_data" if name == "replicate" else name)
        keywords = {k: [v] if k in ("set", "quantity") else v for k, v in options.items()}
        if name in SAVED_BY and (out := keywords.pop("out", None)):
            return here(lambda: getattr(function(*arguments, **keywords), SAVED_BY[name])(out))
        return here(partial(function, *arguments, **keywords))

    def _resolved(self) -> tuple[str, list[str], dict[str, Any]]:
        """Some commands replace no file, so each output gets a new name."""
        name, *words = shlex.split(self.words)
        arguments = [_run(Path.cwd(), word) if word in RUNS else word for word in words]
        options = {
            k: f"out{next(_outputs)}{v}" if k == "out" else v for k, v in self.options.items()
        }
        return name, arguments, options


CALLS = [
    Call(f"init {DATA}", "", {"out": ".model"}),
    Call(f"init {DATA}", "with choices", {"out": ".model", "choices": True}),
    Call(f"check {SPEC}"),
    Call("check trial.scm", "a PsN configuration"),
    Call(f"explore {SPEC}", "", {"out": ".html"}),
    Call(f"compile {SPEC}"),
    Call("convert trial.ctl", "from a stream", {"out": ".model"}),
    Call("convert SEARCH", "to a stream", {"out": ".ctl"}),
    Call(f"fit {SPEC}", "", AFRESH),
    Call(f"fit {SPEC}", "with residuals", AFRESH | {"out": ".csv"}),
    Call("fit trial.ctl", "a stream", AFRESH),
    Call("tables STREAM", "", {"out": ""}),
    Call(f"run {SPEC}", "a stepwise search", AFRESH),
    *(Call(f"scm {SPEC}", one, AFRESH | {"set": f"scm.{one}"}) for one in SEARCHES),
    Call("run trial.scm", "a PsN configuration", AFRESH),
    Call("run choices.model", "a search over choices", AFRESH, 40),
    Call("study study.model", "4 trials", AFRESH),
    Call("replicate STUDY", "", {"out": ".csv"}),
    Call("calibrate SEARCH", "3 replicates", AFRESH | {"replicates": 3}),
    Call("bootstrap SEARCH", "3 searches", AFRESH | {"replicates": 3}),
    Call("bootstrap FIT", "20 fits", AFRESH | {"replicates": 20}),
    Call("sir SEARCH", "500 samples", AFRESH | {"samples": 500}, 40),
    Call("profile SEARCH", "", AFRESH, 40),
    Call("influence FIT", "a fit for each subject", AFRESH, 20, 10 * LINEAR),
    Call("vpc SEARCH", "1,000 trials", AFRESH | {"out": ".svg"}),
    Call("simulate SEARCH", "20 replicates", {"replicates": 20, "workers": 1, "out": ".csv"}),
    Call("exposure SEARCH", "", AFRESH | {"by": "X1", "out": ".csv"}),
    Call("exposure SEARCH", "20 draws", AFRESH | {"design": "doses.model", "uncertainty": 20}),
    Call("relevance SEARCH"),
    Call("relevance SEARCH", "of the AUC", {"quantity": "auc", "regimen": "dose(100)"}),
    Call("compare FIT SEARCH"),
    Call("runs"),
    Call("show SEARCH"),
    Call("why SEARCH 'v ~ X1'"),
    Call("diff FIT SEARCH"),
    Call("sql 'select * from candidates'"),
    Call("note SEARCH timed"),
    Call("tag SEARCH timed"),
    Call("replay SEARCH"),
    Call("verify"),
    Call("export", "", {"out": ".duckdb"}),
    Call("report SEARCH", "", {"out": ".html"}),
]


def every_command(bench: Bench) -> Rows:
    for call in CALLS:
        yield timed(call, max(bench.size(call.subjects), 10))


def timed(call: Call, usual: int) -> Row:
    api, command = list[Measured](), list[Measured]()
    with chdir(_folder(usual)):
        call.api()  # imports and compiles
    for subjects in (10 * usual, usual):  # The API would remember the data that it read last.
        with chdir(_folder(subjects)):
            api.insert(0, call.api())
            command.insert(0, call.command())
    return {
        "call": f"`{call.words.split()[0]}` {call.label}".strip(),
        "subjects": f"{usual:,} → {10 * usual:,}",
        "API s": " → ".join(figure(one.seconds) for one in api),
        "command s": " → ".join(figure(one.seconds) for one in command),
        "MB": " → ".join(figure(one.megabytes) for one in command),
    } | at_most(api[1].seconds / api[0].seconds, call.growth)


@cache
def _folder(subjects: int) -> Path:
    """Holds every input at this size, and a registry."""
    folder = shutil.copytree(w.OWN / "commands", Path(f"subjects-{subjects}").resolve())
    with chdir(folder):
        w.search_trial("trial", subjects, 3, 'varsVec <- c("cl", "v")')
        study = STUDY.read_text().replace("replicates <- 100", "replicates <- 4")
        Path("study.model").write_text(study.replace("c(40, 120)", str(subjects)))
        Path("doses.model").write_text(REGIMENS % subjects)
    return folder


@cache
def _run(folder: Path, name: str) -> str:
    return str(job(*RUNS[name]).json["run"])
