from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

import jqsp_jax as jq

MOMENTS = [datetime(2026, 3, 2, 15, 4, 5, tzinfo=UTC), datetime(2026, 11, 25, 0, 30, tzinfo=UTC)]
SECONDS = [moment.timestamp() for moment in MOMENTS]


def log(times, name="timestamp", **columns):
    return pd.DataFrame(
        {"user": "a", "service": "x", name: times, "rt": np.arange(len(times)) + 1, **columns}
    )


def spelt(pattern):
    return [moment.strftime(pattern) for moment in MOMENTS]


SPELLINGS = {
    "ISO": spelt("%Y-%m-%dT%H:%M:%SZ"),
    "no zone": spelt("%Y-%m-%d %H:%M:%S"),
    "offsets": ["2026-03-02T16:04:05+01:00", "2026-11-24T19:30:00-0500"],
    "with and without a zone": ["2026-03-02T16:04:05+01:00", "2026-11-25 00:30"],
    "named offsets": ["2026-03-02 17:04:05 GMT+2", "2026-11-25 01:30:00 +0100 CET"],
    "slashes": spelt("%Y/%m/%d %H:%M:%S"),
    "compact": spelt("%Y%m%d%H%M%S"),
    "German": spelt("%d.%m.%Y %H:%M:%S"),
    "British, short year": spelt("%d/%m/%y %H:%M:%S"),
    "American": ["3/2/2026 3:04:05 PM", "11/25/2026 12:30:00 AM"],
    "mail": spelt("%a, %d %b %Y %H:%M:%S GMT"),
    "Apache": spelt("%d/%b/%Y:%H:%M:%S +0000"),
    "Python's logging": spelt("%Y-%m-%d %H:%M:%S,000"),
    "epoch": SECONDS,
    "epoch as text": [f"{seconds:,.0f}" for seconds in SECONDS],
    "milliseconds": [int(seconds) * 1000 for seconds in SECONDS],
    "nanoseconds": [int(seconds) * 10**9 for seconds in SECONDS],
    "spreadsheet": [25_569 + seconds / 86_400 for seconds in SECONDS],
    "datetimes": pd.DatetimeIndex(MOMENTS).tz_convert("Asia/Tokyo"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_times_also_in_a_later_log(spelling):
    assert jq.read(log(SPELLINGS[spelling])).calls.time.tolist() == SECONDS
    first = jq.read(log(SPELLINGS["ISO"]))
    assert jq.read_more(log(SPELLINGS[spelling]), first).calls.time.tolist() == SECONDS


def test_a_workbook_and_separate_columns_for_the_day_and_the_hour(tmp_path):
    pytest.importorskip("openpyxl")
    log([moment.replace(tzinfo=None) for moment in MOMENTS]).to_excel(tmp_path / "log.xlsx", index=False)
    assert jq.read(tmp_path / "log.xlsx").calls.time.tolist() == SECONDS
    assert jq.read(log(spelt("%d.%m.%Y"), "Date", Time=spelt("%H:%M:%S"))).calls.time.tolist() == SECONDS


def test_a_zone_applies_to_dates_that_name_none(tmp_path):
    (tmp_path / "s.toml").write_text('[time]\nzone = "Europe/Berlin"')
    data = jq.read(log(["2026-03-02 16:04:05", "2026-11-25T00:30:00Z"]), schema=tmp_path / "s.toml")
    assert data.calls.time.tolist() == SECONDS


def test_an_ambiguous_date_gets_a_question_and_the_answer_is_remembered():
    ambiguous = log(["02/03/2026 15:04:05"])
    with pytest.raises(jq.InputError, match="'02/03/2026 15:04:05' could be day-first or month-first"):
        jq.read(ambiguous)
    data = jq.read(ambiguous, time_format="day-first")
    assert data.calls.time.tolist() == jq.read_more(ambiguous, data).calls.time.tolist() == SECONDS[:1]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["2026-03-02", "2026-03-03", "soon"], "row 3, column 'timestamp': 'soon' is not a date"),
        (["2026-03-02", "2026-13-03"], "row 2.* is not a date"),
        (["25/03/2026", "26/03/2026", "03/27/2026"], "row 3.* is not a day-first date"),
        (["2026-03-02 10:00 CET"], "an offset in place of any zone's name"),
        ([1772463845, 1772463846, 1772463847000], "row 3.* use one unit"),
        (["1.77246E+09"], "lost its last digits"),
    ],
)
def test_a_time_that_cannot_be_read_is_named(times, message):
    with pytest.raises(jq.InputError, match=message):
        jq.read(log(times))


def test_the_time_of_the_call_is_found_among_other_dates():
    assert (
        jq.read(log(["2027-01-01"] * 2, "cert_expires_at", checked_at=SECONDS)).calls.time.tolist() == SECONDS
    )
    assert np.diff(jq.read(log(["2026-03-02"] * 2, "date", hour=[9, 11])).calls.time).tolist() == [7200]
    assert jq.read(log([SECONDS[0], None, SECONDS[1]])).calls.time.tolist() == [SECONDS[0], *SECONDS]


def test_a_duration_is_no_time_of_a_call():
    for name, cells in [("time", [0.5, 1.5]), ("time_ms", [40, 60]), ("connect_time", [4, 6])]:
        assert jq.read(log(cells, name)).schema.time is None


@pytest.mark.parametrize(
    ("times", "cut"),
    [
        (SPELLINGS["ISO"], "2026-11-25T00:30"),
        (SECONDS, MOMENTS[1]),
        (SECONDS, int(SECONDS[1]) * 1000),
        ([3, 7], "7"),
    ],
)
def test_since_and_until_cut_a_log_in_two(times, cut):
    whole = log(times, "time")
    assert jq.read(whole, until=cut).values.tolist() == [[1]]
    assert jq.read(whole, since=cut).values.tolist() == [[2]]
    assert [part.values.tolist() for part in jq.split(jq.read(whole), before=cut)] == [[[1]], [[2]]]


def test_a_cut_needs_times_and_a_time():
    with pytest.raises(jq.InputError, match="no column of times"):
        jq.read(log([1], "note"), since="2026-01-01")
    with pytest.raises(jq.InputError, match="'1/2/2026' is not a time"):
        jq.read(log(SECONDS), since="1/2/2026")
    with pytest.raises(jq.InputError, match="no call in the times"):
        jq.read(log(SECONDS), since="2030-01-01")


def test_a_split_by_time_places_calls_with_no_time_by_their_period():
    timed = pd.DataFrame({"time": ["2026-01-01", "2026-01-04"], "user": "a", "service": ["x", "y"], "rt": 1})
    untimed = pd.DataFrame({"user": ["a"], "service": ["z"], "rt": [1]})
    for first, update, tested in (timed, untimed, ["y", "z"]), (untimed, timed, ["y"]):
        data = jq.fit(jq.read(first), "imean").update(update).data
        assert sorted(jq.split(data, before="2026-01-03")[1].frame()["service"]) == tested
