"""Records of every type, for the registry's tests and for its format fixtures."""

from datetime import datetime

from covaria.registry import records as r
from covaria.registry.reader import reading
from covaria.registry.writer import Writer

NOON = datetime(2027, 1, 1, 12, 0, 0, 250)
RUN = r.Run("scm", NOON, "a.model", "ini({})", ("a.b=1",), "0.1", "3.11", "e", {"x": "1"}, "p")
END = r.Ending("completed", NOON, {"total": 1.5})


def fit(number, **more):
    start, estimates = {"tv": 2.0, "eta.v": 0.1}, {"tv": 1 / 3, "eta.v": 5e-324}
    record = r.Fit(number, "converged", 100.0 - number, 1.0, 2.0, (), start, estimates, (), 9)
    return record._replace(**more)


EVERY_TYPE = (
    RUN,
    r.Setup("key", "{}", 1, "model({})", "code", "a.csv", "abc", 3, 9),
    r.Data("abc", b"ID,DV\n\x00\xffSUBJECT-SECRET"),
    r.Fact("left_out", "[]"),
    r.SubjectFact("subjects", '["SUBJECT-SECRET"]'),
    r.Covariate("sex", None, "male", ("female", "male", "Ünknown\n\"'"), ("other",), 2),
    r.Structure("0a", "model({})"),
    fit(1, variant="1b", structure="0a", terms={}, edits={"peripherals": "1"}),
    fit(2, relations=("v ~ power(wt)",), fixed=("tv",)),
    fit(3, status="failed", ofv=None, cause="failed", explanation="no optimum"),
    r.Covariance(2, {"eta.v": 0.5}, (0.25,), 1.0),
    r.Model("final", 2, "model({})"),
    r.Parameter("final", "tv", "theta", 1 / 3, transform="exp", back=1.3956),
    r.Candidate("forward", 1, "v ~ power(wt)", "converged", 98.0, 1.0, 1, 0.3, "added", 2, 1),
    r.Decision("forward", 1, "v ~ power(wt)", "added", 0.05, "smallest p", 2),
    r.Failure("refused", "line 3: SUBJECT-SECRET"),
    r.Scenario(1, "n = 80", '{"n": 80}'),
    r.Replicate(1, 1, "scm", "completed", ("v ~ power(wt)",), 2),
    r.Metric(1, "scm", "exact_selection", None, 0.5, 0.05, 100),
    r.Note("tag", "final", NOON),
    END,
)


def record(path, *records):
    with Writer(path) as writer:
        writer.add(*records)
    return writer.run_id


def select(path, query):
    with reading(path) as reader:
        return reader.connection.execute(query).fetchall()
