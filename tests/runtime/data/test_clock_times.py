import io
from datetime import date, datetime, time, timedelta

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from data_samples import events, refusal

MOMENTS = [datetime(2024, 2, 28, 8, 30), datetime(2024, 2, 28, 13), datetime(2024, 3, 1, 0, 15)]
HOURS = [0, 4.5, 39.75]


def timed(header, cells):
    rows = [f"1,{int(i == 0)},2,{cell}" for i, cell in enumerate(cells)]
    return "\n".join([f"ID,AMT,DV,{header}", *rows])


@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("TIME", "%Y-%m-%dT%H:%M"),
        ("TIME", "%Y-%m-%d %H:%M:%S.000Z"),
        ("TIME", "%d%b%Y:%H:%M:%S"),
        ("TIME", "%m/%d/%Y %I:%M %p"),
        ("DATE,TIME", "%Y-%m-%d,%H:%M"),
        ("DATE,TIME", "%Y%m%d,%H:%M"),
        ("DATE,TIME", "%d.%m.%Y,%H:%M:%S"),
        ("DATE,TIME", "%m/%d/%y,%H:%M"),
        ("DATE,TIME", "%d-%b-%y,%H:%M"),
        ("DATE,TIME", '"%B %d, %Y",%H:%M'),
        ("DATE,TIME", "%j,%H:%M"),
        ("DAT2,TIME", "%y/%m/%d,%H:%M"),
    ],
)
def test_forms_of_date_and_time(header, form):
    assert events(timed(header, [m.strftime(form) for m in MOMENTS]))["time"].tolist() == HOURS


def test_each_subject_starts_at_zero():
    rng = np.random.default_rng(2)
    minutes = np.sort(rng.integers(0, 10**6, (20, 5)))
    stamps = [datetime(2023, 6, 1) + timedelta(minutes=int(m)) for m in minutes.flat]
    frame = pd.DataFrame({"ID": np.arange(100) // 5, "TIME": stamps, "AMT": [1, 0] * 50, "DV": 1})
    expected = ((minutes - minutes[:, :1]) / 60).ravel().tolist()
    assert events(frame)["time"].tolist() == expected
    zoned = frame.assign(TIME=frame.TIME.dt.tz_localize("UTC").dt.tz_convert("Europe/Paris"))
    assert events(zoned)["time"].tolist() == expected


def test_typed_dates_and_times(tmp_path):
    frame = pd.DataFrame({"ID": 1, "AMT": [1, 0, 0], "DV": 2})
    frame["DATE"] = [date(m.year, m.month, m.day) for m in MOMENTS]
    frame["TIME"] = [time(m.hour, m.minute) for m in MOMENTS]
    workbook = io.BytesIO()
    frame.to_excel(workbook, index=False)
    pyreadstat.write_xport(frame, tmp_path / "pk.xpt")
    for data in (frame, frame.to_parquet(), workbook.getvalue(), tmp_path / "pk.xpt"):
        assert events(data)["time"].tolist() == HOURS


@pytest.mark.parametrize(
    ("header", "cells", "hours"),
    [
        ("TIME", ["8:30", "36:00"], 27.5),
        ("TIME", ["-0:30", "1:15"], 1.75),
        ("DATE,TIME", ["30 Sept 2024,8:00", "2024-Oct-01,8:00"], 24),
        ("DAT3,TIME", ["2024-01-02,8:00", "2024-02-02,8:00"], 24),
        ("TIME", ["2024-03-31T01:00+01:00", "2024-03-31T03:00+02:00"], 1),
        ("TIME", ["2024-01-02", "2024-01-04"], 48),
        ("DAT1,TIME", ["01/02/2024,8:00", "02/02/2024,8:00"], 24),
        ("DATE,TIME", ["01/02/2024,0", "03/02/2024,48"], 48),
    ],
)
def test_other_forms(header, cells, hours):
    assert events(timed(header, cells))["time"].tolist() == [0, hours]


def test_day_and_month_that_could_be_swapped():
    text = timed("DATE,TIME", ["01/02/2024,08:00", "02/02/2024,08:00"])
    assert 'line 2: DATE is "01/02/2024", which is ambiguous' in refusal(text)
    assert events(text, 'dateOrder <- "dmy"')["time"][1] == 24
    assert events(text, 'dateOrder <- "mdy"')["time"][1] == 31 * 24


@pytest.mark.parametrize(
    ("header", "cells", "words"),
    [
        ("TIME", ["23:00", "01:00"], "need a DATE column"),
        ("TIME", ["08:00", "9.5", "10:00"], "not a clock time"),
        ("TIME", ["08:00", "08:75"], "not a clock time"),
        ("TIME", ["2024-01-01 08:00", "09:00"], "not a clock time"),
        ("TIME", ["2024-01-01 08:00", "2024-01-02", "2024-01-03 08:00"], "not a clock time"),
        ("TIME", ["2024-01-01 08:00Z", "2024-01-01 09:00"], "not a clock time"),
        ("DATE,TIME", ["2023-02-28,08:00", "2023-02-29,08:00"], "not a date"),
        ("DATE,TIME", ["2023-02-28,08:00", ",09:00"], "DATE is missing"),
        ("DATE,TIME", ["2023-02-27,8", "2023-02-28,9"], "time of day"),
    ],
)
def test_doubtful_times(header, cells, words):
    message = refusal(timed(header, cells))
    assert "line 3" in message
    assert words in message
