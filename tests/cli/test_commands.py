import csv
import inspect
import io
import json
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest
from recorded_runs import SPEC, SPECS, project, rows  # noqa: F401

import covaria
from covaria.cli.main import COMMANDS, execute
from covaria.compiler.cache import cached

COMMAND = [sys.executable, "-m", "covaria.cli"]
FIT_KEYS = {"run", "status", "ofv", "aic", "bic", "n_subjects", "n_observations", "estimates", "se"}
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


@pytest.fixture
def command(capsys):
    def called(line, status=0):
        with pytest.raises(SystemExit) as ended:
            execute(shlex.split(line))
        printed = capsys.readouterr()
        assert ended.value.code == status, printed.err
        return printed

    return called


def test_a_search_prints_its_steps_and_estimates_within_80_columns(command):
    printed = command("run warfarin.model")
    assert re.search(r"v ~ power\(wt\) +447\.761 +26\.729 +1 +2\.3e-07 +added", printed.out)
    assert re.search(r"cov_wt_power_v +0\.850", printed.out)
    assert "\r" not in printed.err and "\x1b" not in printed.err + printed.out
    assert Path("warfarin_scm_1/scm_log.txt").exists()
    assert command("show last").out.startswith(printed.out)
    for line in ("show", "runs", "why last cl~wt", "diff last last", "check warfarin.model"):
        assert max(map(len, command(line).out.splitlines())) <= 80, line


def test_json_has_the_documented_keys(command):
    fit = json.loads(command("fit warfarin.model --json").out)
    search = json.loads(command("scm warfarin.model --json").out)
    assert set(fit) >= FIT_KEYS and set(search["base"]) == set(search["final"]) == set(fit)
    assert set(fit["seconds"]) == {"compile", "estimate", "standard_errors", "total"}
    assert search["selected"] == ["v ~ power(wt)"] and search["seconds"]["total"] > 0
    assert [*search["candidates"][0]] == [
        *("phase", "step", "relation", "status", "ofv", "delta_ofv", "df", "p", "decision"),
        "outcome",
    ]
    for line in ("show", "runs", "why last cl~wt", "diff last last", "verify", "replay last"):
        assert json.loads(command(f"{line} --json").out), line


def test_every_command_takes_json(command):
    assert [f.__name__ for f in COMMANDS if "json" not in inspect.signature(f).parameters] == []
    written = command("init warfarin.csv --out first.model --json")
    assert json.loads(written.out) == {"out": "first.model"}


def test_sql_prints_a_table_csv_or_json(command):
    command("fit warfarin.model")
    query = "\"SELECT '=1' AS a, 0.5 AS a, 'nan'::DOUBLE AS b, [1] AS c FROM runs\""
    assert json.loads(command(f"sql {query} --format json").out) == [
        {"a": "=1", "a_1": 0.5, "b": None, "c": [1]}
    ]
    table = csv.reader(io.StringIO(command(f"sql {query} --format csv").out))
    assert [*table] == [["a", "a", "b", "c"], ["'=1", "0.5", "", "[1]"]]
    assert "(1 row)" in command(f"sql {query}").out
    assert "read-only" in command("sql 'DROP VIEW fits'", status=2).err


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run absent.model", "absent.model: cannot read"),
        ("fit warfarin.model --set 'model.ka=exp(tak + eta.ka)'", "tka"),
        ("fit warfarin.model --registry warfarin.csv", "not a Covaria registry"),
        ("fit warfarin.model --registry no/where.duckdb", "no folder"),
        ("fit warfarin.model --out warfarin.model", "overwrite"),
        ("simulate warfarin.model --out warfarin.csv", "overwrite"),
        ("init warfarin.csv", "never overwritten"),
        ("runs", "no registry"),
    ],
)
def test_a_refusal_has_status_2_and_leaves_the_inputs(command, line, cause):
    printed = command(line, status=2)
    assert cause in printed.err and not printed.out
    for name in ("warfarin.model", "warfarin.csv"):
        assert Path(name).read_bytes() == (SPECS / name).read_bytes()


def test_a_failed_job_and_a_changed_registry_have_status_1(command):
    hopeless = "warfarin.model --set ini.tv=-1000 --json"
    assert json.loads(command(f"fit {hopeless}", status=1).out)["status"] == "failed"
    assert json.loads(command(f"scm {hopeless}", status=1).out)["final"]["ofv"] is None
    assert rows("SELECT DISTINCT status FROM runs") == [["failed"]]
    assert "failed" in command("show last").out
    command("fit warfarin.model")
    with duckdb.connect("covaria.duckdb") as connection:
        connection.execute("UPDATE stored_fits SET ofv = 470 WHERE ofv IS NOT NULL")
    assert "was edited" in command("verify", status=1).out
    assert "does not match" in command("replay last", status=1).out


def test_a_fit_that_did_not_converge_has_status_1_and_can_go_on(command):
    short = "fit warfarin.model --set control.maxOuterIterations=1 --out-model on.model --json"
    stopped = json.loads(command(short, status=1).out)
    assert stopped["status"] == "not_converged" and rows("SELECT status FROM runs") == [["failed"]]
    command("replay last")
    assert covaria.fit("on.model", set=["control.maxOuterIterations=99"]).ofv < stopped["ofv"]


@pytest.mark.parametrize(
    "line", ["scm warfarin.model", "fit warfarin.model --out a.csv", "export --out a.duckdb"]
)
def test_a_folder_that_cannot_be_written_is_refused_before_any_fit(command, monkeypatch, line):
    command("fit warfarin.model")
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)
    assert "no permission to write" in command(line, status=2).err
    assert rows("SELECT count(*) FROM fits") == [[1]]


def test_an_output_that_names_the_specs_data_is_refused_before_any_fit(command):
    assert "overwrite" in command("scm warfarin.model --out warfarin.csv", status=2).err
    assert not Path("covaria.duckdb").exists()


@pytest.mark.parametrize(
    "line",
    [
        "fit warfarin.model --data own_subjects.csv --out own.csv",
        "vpc last --out warfarin.csv",
        "exposure last --out warfarin.csv",
        "simulate last --out warfarin.csv",
    ],
)
def test_no_run_is_made_whose_output_would_overwrite_data(command, line):
    command("fit warfarin.model")
    Path("own_subjects.csv").write_bytes(Path("warfarin.csv").read_bytes())
    assert "would overwrite an input" in command(line, status=2).err
    assert rows("SELECT count(*) FROM runs") == [[1]]


def test_a_scheduler_is_refused_for_a_lone_search(command):
    line = "run warfarin.model --scheduler tcp://127.0.0.1:1"
    assert "no single fit or search" in command(line, status=2).err


def test_why_of_a_fit_points_to_the_searches(command):
    command("fit warfarin.model")
    assert "covaria runs" in command("why last cl~wt", status=2).err


def test_a_cache_that_cannot_be_written_is_done_without(monkeypatch, caplog):
    monkeypatch.setenv("COVARIA_CACHE", "warfarin.csv/cache")
    assert [cached(name, lambda: b"code") for name in "ab"] == [b"code", b"code"]
    assert len(caplog.messages) == 1 and "COVARIA_CACHE" in caplog.text


def test_the_registry_can_be_named_by_the_environment(command, monkeypatch):
    monkeypatch.setenv("COVARIA_REGISTRY", "named.duckdb")
    command("fit warfarin.model")
    assert [path.name for path in Path().glob("*.duckdb*")] == ["named.duckdb"]


def test_the_manuals_examples_run(command):
    manual = (SPECS.parent / "docs" / "commands.md").read_text("utf-8")
    lines = re.findall(r"^    covaria (.*)", manual, re.MULTILINE)
    for line in lines:
        command(line)
    assert len(lines) > 10 and Path("residuals_subjects.csv").read_text().startswith("ID,eta.ka")
    for function in COMMANDS:
        assert f"| `{function.__name__}" in manual
        assert f"covaria {function.__name__}" in command(f"{function.__name__} --help").out
    assert "...\n" not in command("--help").out.partition("Commands:")[2]
    assert command("--version").out == f"covaria {covaria.__version__}\n"
    api = (SPECS.parent / "docs" / "api.md").read_text("utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", api, re.DOTALL)), {})


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [
        ("--help", "duckdb numpy rich lark"),
        ("sql 'FROM candidates'", "numpy pandas lark"),
        ("sql 'FROM candidates' --format csv", "rich"),
        ("show last", "numpy pandas lark"),
        ("run warfarin.model", "pandas scipy sympy matplotlib numpy.random numpy.ma"),
        ("fit warfarin.model --json", "rich"),
    ],
)
def test_a_command_imports_only_what_it_needs(line, unwanted):
    covaria.run(SPEC)
    words = [sys.executable, "-X", "importtime", *COMMAND[1:], *shlex.split(line)]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    assert set(unwanted.split()).isdisjoint(re.findall(r"\| +([\w.]+)", done.stderr))


@posix
def test_ctrl_c_ends_with_a_message_and_a_whole_registry():
    settings = ['scm.varsVec=c("ka", "cl", "v")', 'scm.covarsVec=c("wt", "age")']
    settings += ['scm.searchType="exhaustive"']
    words = [*COMMAND, "run", str(SPEC), *(f"--set={setting}" for setting in settings)]
    process = subprocess.Popen(
        words,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not Path("covaria.duckdb").exists():
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.02)
    process.send_signal(signal.SIGINT)
    message = process.communicate()[1]
    assert process.returncode == 130 and "Interrupted" in message and "Traceback" not in message
    assert rows("SELECT status FROM runs") == [["interrupted"]] and covaria.verify().ok


@posix
@pytest.mark.parametrize("room", [100, 30_000, 200_000])
def test_a_full_disk_ends_with_a_message_and_a_whole_registry(room):
    import resource

    first = covaria.fit(SPEC).run
    done = subprocess.run(
        [*COMMAND, "run", str(SPEC)],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "room" in done.stderr
    assert covaria.verify().ok and covaria.show(first).ok
    assert covaria.run(SPEC).selected == ["v ~ power(wt)"]
