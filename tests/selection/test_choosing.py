import json
from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest

import jqsp_jax as jq
from jqsp_jax.selection.beliefs import Beliefs, Quantiles
from jqsp_jax.timeline.success_rates import SuccessRates

MIRRORS = pd.DataFrame(
    {
        "service": ["a1", "a2", "a3", "b1", "b2"],
        "api": ["a", "a", "a", "b", "b"],
        "provider": ["x", "x", "y", "y", "z"],
    }
)
TIMES = {"a1": 40, "a2": 50, "a3": 80, "b1": 100, "b2": 200}


def log(times, *, users=("me",), rounds=100, start=0, failing=None, noise=0.02):
    """Hourly calls. `failing` gives the fraction of a service's calls that fail, evenly spread."""
    rng = np.random.default_rng(start)
    rows = []
    for hour in range(start, start + rounds):
        for service, time in times.items():
            share = (failing or {}).get(service, 0)
            success = int(np.floor((hour + 1) * share + 0.5) == np.floor(hour * share + 0.5))
            moment = pd.Timestamp("2026-03-02") + pd.Timedelta(hours=hour)
            rows += [(user, service, moment, time * rng.lognormal(0, noise), success) for user in users]
    return pd.DataFrame(rows, columns=["user", "service", "time", "rt_ms", "success"])


def fitted(times=TIMES, services=None, **options):
    return jq.fit(jq.read(log(times, **options), services=services), "imean")


@pytest.fixture(scope="module")
def model():
    return fitted(services=MIRRORS, users=("me", "you"))


def listed(table, *columns):
    return [" ".join(map(str, row)) for row in table[[*columns, "service"]].itertuples(index=False)]


@pytest.mark.parametrize(
    ("time", "failing", "rival", "wins"),
    [
        (40, 0.5, 41, False),
        (20, 0.8, 140, False),
        (40, 0.01, 60, True),
        (40, 0.05, 45, False),
        (20, 0.4, 140, False),
    ],
)
def test_failures_have_a_cost(time, failing, rival, wins):
    ranked = jq.recommend(fitted({"flaky": time, "sound": rival}, failing={"flaky": failing}), "me")
    assert (ranked["service"][0] == "flaky") == wins
    flaky = ranked.set_index("service").loc["flaky"]
    assert (flaky["availability"], flaky["calls"]) == (pytest.approx(1 - failing), 100)
    assert flaky["rt_ms_effective"] == pytest.approx(
        time / (1 - failing) ** 5, rel=0.5 if failing > 0.1 else 0.1
    )


def test_the_cost_can_be_set_and_a_throughput_falls_by_it():
    calls = log({"flaky": 40, "sound": 45}, failing={"flaky": 0.1}).assign(tp=lambda log: 1000 / log["rt_ms"])
    model = jq.fit(jq.read(calls), "imean")
    for by in "rt_ms", "tp":
        assert listed(jq.recommend(model, "me", by=by)) == ["sound", "flaky"]
        assert listed(jq.recommend(model, "me", by=by, failure_cost=0)) == ["flaky", "sound"]


def test_the_age_of_calls_is_shown():
    model = fitted({"a": 40, "b": 50}, rounds=10).update(log({"a": 40}, start=10, rounds=6))
    assert jq.recommend(model, "me")["age_hours"].tolist() == [0, 6]


def test_pessimism_demotes_a_measured_service_that_scatters():
    calls = pd.concat([log({"wild": 40}, noise=0.5), log({"calm": 55})])
    model = jq.fit(jq.read(calls), "imean")
    assert listed(jq.recommend(model, "me")) == ["wild", "calm"]
    assert listed(jq.recommend(model, "me", pessimistic=True)) == ["calm", "wild"]
    assert listed(jq.recommend(model, "me", require="rt_ms<60")) == ["wild", "calm"]
    assert listed(jq.recommend(model, "me", require="rt_ms_p95<60")) == ["calm"]


@pytest.mark.parametrize(
    ("require", "expected"),
    [
        ("rt_ms<70", "a1 a2"),
        (" RT ms <= 0.07 s", "a1 a2"),
        (["rt_ms>45", "rt_ms_p95≤1.5e2ms"], "a2 a3 b1"),
        (["rt_ms<45", "availability>95%"], "a1"),
        (["rt_ms<45", "rt_ms>45"], ""),
    ],
)
def test_requirements_keep_what_meets_them(model, require, expected):
    table = jq.recommend(model, "me", require=require)
    assert listed(table) == expected.split()
    assert (table["chance"] > 0.8).all()


def test_a_flaky_service_misses_its_availability_and_a_dead_one_misses_all(notes):
    model = fitted(failing={"a1": 0.1}, rounds=300).update(log(TIMES, start=300, rounds=8, failing={"a2": 1}))
    assert listed(jq.recommend(model, "me", require="availability>0.99")) == ["a3", "b1", "b2"]
    assert listed(jq.recommend(model, "me", require="rt_ms<70")) == ["a1"]
    assert jq.recommend(model, "me", require="rt_ms<10").empty
    assert "No service is likely to meet rt_ms<10 for me." in notes.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"require": "rt_ms=300"}, "cannot read the requirement"),
        ({"require": "rt_ms<1,000"}, "no comma"),
        ({"require": "10<rt_ms<20"}, "one name"),
        ({"require": "rt_ms_p99<3"}, "did you mean 'rt_ms_p95'"),
        ({"require": "rt_ms<3kbps"}, "no unit of rt_ms"),
        ({"require": "availability>99"}, "write 0.99 or 99%"),
        ({"require": "rt_ms<3", "min_chance": 80}, "between 0 and 1"),
        ({"per": "apis"}, "did you mean 'api'"),
        ({"per": "api", "fallback_across": "API"}, "no fallback can differ"),
        ({"min_gain": -1}, "0 or more"),
        ({"failure_cost": float("nan")}, "between 0 and 100"),
    ],
)
def test_mistakes_are_named(model, options, message):
    with pytest.raises(jq.InputError, match=message):
        jq.recommend(model, "me", **options)


def test_a_log_of_single_calls_knows_no_tail_and_no_availability():
    model = jq.fit(jq.read(log(TIMES, rounds=1)[["user", "service", "rt_ms"]]), "imean")
    assert listed(jq.recommend(model, "me", require="rt_ms<70")) == ["a1", "a2"]
    with pytest.raises(jq.InputError, match="one call per pair"):
        jq.recommend(model, "me", require="rt_ms_p95<70")
    with pytest.raises(jq.InputError, match="which calls failed"):
        jq.recommend(model, "me", require="availability>0.9")


def test_one_choice_per_group_with_a_fallback_on_another_provider(model):
    table = jq.recommend(model, ["me", "you"], per="api", fallback_across="provider")
    one = ["a 1 choice a1", "a 3 fallback a3", "b 1 choice b1", "b 2 fallback b2"]
    assert listed(table, "api", "rank", "role") == one * 2
    assert listed(jq.recommend(model, "me", 2, per="api"), "rank") == ["1 a1", "2 a2", "1 b1", "2 b2"]
    assert listed(jq.recommend(model, "me", 2, fallback_across="provider"), "role") == [
        "choice a1",
        " a2",
        "fallback a3",
    ]


def test_blanks_and_dead_services_are_no_fallback(model, notes):
    among = MIRRORS.assign(provider=["x", "x", None, "y", "z"], api=["a", "a", "a", None, "b"])
    table = jq.recommend(model, "me", among=among, per="api", fallback_across="provider")
    assert listed(table) == ["a1", "b2"]
    assert "no api, so they are left out: b1" in notes.text
    assert "no fallback in 2 cases" in notes.text
    later = model.update(log(TIMES, users=("me", "you"), start=100, rounds=8, failing={"a3": 1}))
    assert listed(jq.recommend(later, "me", 1, fallback_across="provider")) == ["a1", "b1"]


@pytest.mark.parametrize(
    ("times", "failing", "options", "choice", "reason"),
    [
        ({"a2": 38}, {}, {}, "a1", ""),
        ({"a2": 36}, {}, {"min_gain": 0}, "a2", "clearly better than a1: rt_ms 36"),
        ({"a1": 120}, {}, {}, "a2", "clearly better than a1"),
        ({"a1": 120}, {}, {"pessimistic": True}, "a2", "clearly better than a1: rt_ms_high"),
        ({}, {"a1": 1}, {}, "a2", "a1 is down"),
        ({}, {"a1": 0.3}, {}, "a2", "and availability"),
        ({"a2": 37}, {}, {"require": "rt_ms<38.5"}, "a2", "a1 now has a chance of only"),
        ({}, {}, {"among": ["a2", "a3", "b1"]}, "a2", "a1 is no longer a candidate"),
    ],
)
def test_a_choice_stays_unless_another_is_clearly_better(model, times, failing, options, choice, reason):
    current = jq.recommend(model, per="api")
    later = model.update(log(TIMES | times, users=("me", "you"), start=100, rounds=60, failing=failing))
    row = jq.recommend(later, "me", per="api", current=current, **options).iloc[0]
    assert (row["service"], row["previous"], row["changed"]) == (choice, "a1", choice != "a1")
    assert reason in row["reason"]


def test_current_choices_may_be_typed_by_hand(model):
    close = fitted(TIMES | {"a2": 41}, MIRRORS, users=("me", "you"))
    table = jq.recommend(close, k=2, current=pd.DataFrame({"Endpoint": ["a2"]}))
    assert listed(table, "user", "rank") == ["me 1 a2", "me 2 a1", "you 1 a2", "you 2 a1"]
    table = jq.recommend(close, k=1, current=pd.DataFrame({"user": ["you", "gone"], "service": "a2"}))
    assert listed(table, "changed") == ["True a1", "False a2"]


@pytest.mark.parametrize("per", ["role", "rank", "service", "location"])
def test_current_choices_stay_whatever_the_groups_are_called(per):
    ids = {"user": "location", "service": "url"}
    calls = log(TIMES, users=("me", "you"), rounds=5).rename(columns=ids)
    model = jq.fit(jq.read(calls, user_column="location", service_column="url"), "imean")
    among = MIRRORS.rename(columns={"service": "url", "api": per})
    options = {"k": 2, "among": among, "per": per, "fallback_across": "provider"}
    today = jq.recommend(model, **options)
    assert listed(today, "rank", "role")[:3] == ["1 choice a1", "2  a2", "3 fallback a3"]
    assert not jq.recommend(model, current=today[::-1], **options)["changed"].any()


def test_current_users_may_have_another_name_and_unknown_ids_get_a_note(model, notes):
    current = pd.DataFrame({"office": ["me", "you", "yuo"], "service": ["b1", "a1", "a9"]})
    assert jq.recommend(model, k=1, current=current)["previous"].tolist() == ["b1", "a1"]
    assert "users of `current=`: yuo" in notes.text
    assert "services of `current=`: a9" in notes.text


def test_a_service_in_two_groups_is_refused(model):
    among = pd.DataFrame({"service": ["a1", "a1", "b2"], "api": ["a", "b", "b"]})
    with pytest.raises(jq.InputError, match="more than one api for a1"):
        jq.recommend(model, among=among, per="api")
    with pytest.raises(jq.InputError, match="more than one api for a1"):
        jq.plan(model, 1, among=among, per="api")
    assert listed(jq.recommend(model, "me", among=among)) == ["a1", "b2"]


@pytest.mark.parametrize(("name", "values"), [("rating", [5, 1, 3, 4]), ("reliability", [1, 0.6, 0.7, 0.9])])
def test_an_interval_ends_at_the_top_of_the_scale(name, values):
    table = pd.DataFrame({"user": [*"uuvv"], "service": [*"abab"], name: values})
    model = jq.fit(jq.read(table), "imean")
    ranked = jq.recommend(model, pessimistic=True, include_measured=True)
    assert ranked[f"{name}_high"].max() == values[0]


def test_a_fallback_stays_too_until_it_shares_the_provider():
    model = fitted(TIMES | {"b1": 81}, MIRRORS)
    for held, fallback in ("b1", "b1"), ("a2", "a3"):
        current = pd.DataFrame({"service": ["a1", held], "role": ["choice", "fallback"]})
        table = jq.recommend(model, "me", 1, fallback_across="provider", current=current)
        assert listed(table) == ["a1", fallback]
    assert "not known to differ" in table["reason"][1]


def test_the_command_keeps_its_own_output_and_exits_with_one_if_nothing_fits(model, jqsp, tmp_path):
    model.save(path := tmp_path / "m.jqsp")
    command = "recommend", path, "--all-users", "--per", "api", "--fallback-across", "provider"
    for name in "now.csv", "now.parquet":
        now = tmp_path / name
        assert "No service is likely" in jqsp(*command, "--require", "rt_ms<1", "-o", now, code=1).stderr
        jqsp(*command, "--current", now, "-o", now)
        rows = json.loads(jqsp(*command, "--current", now, "--json").stdout)
        assert [(row["previous"], row["changed"]) for row in rows[:2]] == [("a1", False), ("a3", False)]
    now = tmp_path / "now.json"
    now.write_text(jqsp(*command, "--require", "rt_ms<1", "--json", code=1).stdout)
    assert json.loads(now.read_text()) == []
    for previous in [None, None], ["a1", "a3"]:
        now.write_text(jqsp(*command, "--current", now, "--json").stdout)
        assert [row["previous"] for row in json.loads(now.read_text())[:2]] == previous
    assert "cannot be used without --require" in jqsp(*command, "--min-chance", "0.9", code=2).stderr


def test_predict_takes_ids_and_prints_json_or_a_short_table(model, jqsp, tmp_path, monkeypatch):
    model.save(path := tmp_path / "m.jqsp")
    (row,) = json.loads(jqsp("predict", path, "--user", "me", "--service", "b1", "--json").stdout)
    assert (row["user"], row["service"], row["rt_ms"]) == ("me", "b1", pytest.approx(100, rel=0.02))
    assert len(jqsp("predict", path, "--service", "b1").stdout.splitlines()) == 3
    assert "unknown user 'mee'; did you mean" in jqsp("predict", path, "--user", "mee", code=2).stderr
    monkeypatch.setattr("click.testing._NamedTextIOWrapper.isatty", lambda self: True, raising=False)
    header = jqsp("predict", path, "--user", "me").stdout.splitlines()[0]
    assert header.split() == ["user", "service", "rt_ms", "availability", "calls"]


def test_doubt_falls_with_calls_and_grows_with_age_while_noise_stays():
    calls = [log({"often": 40}, noise=0.2), log({"old": 40}, rounds=20, noise=0.2)]
    model = jq.fit(jq.read(pd.concat([*calls, log({"new": 40}, start=97, rounds=3, noise=0.2)])), "imean")
    services = model.rows("service", ["often", "old", "new"])
    _, doubt, noise = Beliefs(model).doubt(0, np.zeros(3, int), services)
    assert doubt[0] < min(doubt[1], doubt[2], noise[0] / 2)
    np.testing.assert_allclose(noise, 0.2, atol=0.07)


def test_five_quantiles_give_a_normal_distribution_closely():
    normal = NormalDist()
    quantiles = Quantiles(np.array([[normal.inv_cdf(p) for p in (0.05, 0.25, 0.5, 0.75, 0.95)]]), False)
    for limit in np.linspace(-3, 3, 13):
        assert quantiles.chance_below(limit, or_equal=False) == pytest.approx(normal.cdf(limit), abs=0.015)


def test_chances_of_a_rate_are_calibrated_on_known_rates():
    rng = np.random.default_rng(0)
    rate = rng.beta(30, 0.5, 6000)
    user, service = np.divmod(np.arange(6000), 100)
    calls = rng.integers(5, 300, 6000)
    rates = SuccessRates.of((service << 32) + user, rng.binomial(calls, rate) / calls, calls)
    chance = rates.chance_above(0.99, user, service)
    for low, high in (0, 0.2), (0.2, 0.5), (0.5, 0.8), (0.8, 1):
        cases = (low <= chance) & (chance <= high)
        assert (rate[cases] > 0.99).mean() == pytest.approx(chance[cases].mean(), abs=0.05)
