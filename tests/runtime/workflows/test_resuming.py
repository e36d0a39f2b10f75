import random
from pathlib import Path

import pytest
from recorded_runs import NO_FILES, SPEC, SPECS, findings, killed, project, rows  # noqa: F401

import covaria
from covaria.runtime.runs import session
from covaria.runtime.search import fitter


def search(*overrides, **options):
    return covaria.scm(SPEC, set=[NO_FILES, *overrides], **options)


def reused(run, **options):
    return rows(f"SELECT count(*) FROM fits WHERE reused AND run_id = '{run.run}'", **options)[0][0]


def test_a_second_search_fits_nothing_and_says_so(monkeypatch):
    first = search()
    monkeypatch.setattr(fitter, "fit", None)
    second = search(workers=2)
    assert findings(second) == findings(first)
    assert rows("SELECT reused_from, count(*) FROM fits WHERE reused GROUP BY 1") == [
        [first.run, 15]
    ]
    assert "Reused 15 of 15 fits" in repr(second)


def test_a_plain_fit_is_reused_too():
    first, second, third = covaria.fit(SPEC), covaria.fit(SPEC), covaria.fit(SPEC, restart=True)
    assert [reused(run) for run in (first, second, third)] == [0, 1, 0]
    assert second.se == first.se


def test_no_change_reuses_a_stale_fit(monkeypatch):
    search()
    for override in (
        "ini.tv=2",
        "model.ka=exp(tka + eta.ka) * 2",
        'control.est="foce"',
        "control.ofvTol=1e-4",
        'data.keep=dvid == "cp" & id != 1',
        "scm.restart=TRUE",
    ):
        assert reused(search(override)) == 0, override
    recentred = search("scm.centers=c(wt = 70)")
    assert all("(wt)" not in str(row) for row in rows("SELECT relations FROM fits WHERE reused"))
    assert 0 < reused(recentred) < 15
    monkeypatch.setattr(session, "environment", lambda: ("0", "0", "another engine", {}, ""))
    assert reused(search()) == 0
    data = Path("warfarin.csv")
    data.write_text(data.read_text().replace("66.7", "66.8"))
    assert reused(search()) == 0


def test_an_interrupted_search_is_recorded_shown_and_resumed():
    def stop(doing, done, total=None):
        if done == 9:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        search(progress=stop)
    assert rows("SELECT status FROM runs") == [["interrupted"]]
    assert covaria.show().selected == ["v ~ power(wt)"] and "interrupted" in repr(covaria.show())
    assert "did not finish" in repr(covaria.why("last", "v ~ power(wt)"))
    resumed = search()
    assert reused(resumed) == 9
    assert findings(resumed) == findings(search(restart=True))


def test_a_search_killed_at_any_moment_keeps_its_fits_and_resumes():
    whole, moments = findings(search()), random.Random(7)
    for number in range(20):
        registry = Path(f"killed{number}.duckdb").resolve()
        moment = moments.randint(1, 15), moments.uniform(0, 0.08)
        acknowledged = killed(*moment, covaria.scm, SPECS / SPEC, set=[NO_FILES], registry=registry)
        resumed = search(registry=registry)
        assert findings(resumed) == whole
        assert reused(resumed, registry=registry) >= acknowledged
        assert covaria.verify(registry=registry).ok
