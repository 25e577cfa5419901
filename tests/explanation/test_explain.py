"""Rules for a fitted QoS model, from Python and from the command line."""

import json
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from jqsp_jax.datasets.simulator import simulate
from jqsp_jax.errors import InputError
from jqsp_jax.explanation.surrogate import explain
from jqsp_jax.explanation.text_report import describe_pair, describe_rules
from jqsp_jax.models.model import fit
from jqsp_jax.reading import read
from jqsp_jax.training.run import Fit


@dataclass(frozen=True)
class PowerLaw:
    """Predicts 3 · (the service's median)² · √(the user's median), times seeded noise."""

    noise: float = 0.0

    def fit(self, data, run):
        return Fit({}, [])

    def scorer(self, state, data):
        logs = pd.Series(np.log(data.values[:, 0].astype(float)))
        by_user, by_service = (logs.groupby(rows).median().to_numpy() for rows in (data.user, data.service))

        def score(user, service):
            assert np.isnan(data.lookup(user, service)).all()
            noise = np.random.default_rng(0).normal(0, self.noise, len(user))
            return 3 * np.exp(2 * by_service[service] + by_user[user] / 2 + noise)[:, None]

        return score


def probes(name="rt", users=20, services=40, seed=0):
    """Half of a matrix whose rows and columns each have a level of their own."""
    random = np.random.default_rng(seed)
    user, service = np.nonzero(random.random((users, services)) < 0.5)
    logs = random.normal(size=users)[user] + random.normal(size=services)[service] / 2
    return pd.DataFrame({"user": user, "service": service, name: np.exp(logs)})


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


@pytest.fixture(scope="module")
def law():
    return explain(fit(read(probes()), PowerLaw), rules=2, alpha=0, tolerance=1e-8)


@pytest.fixture(scope="module")
def model():
    return fit(simulate(20, 40, 0.5), "uipcc")


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("explain") / "model.jqsp"
    model.save(path)
    return path


def test_a_known_law_is_read_back_in_real_units(law):
    assert law.fidelity.r2["rt"] == pytest.approx(1)
    for rule in law.rules():
        parts = {part.input: part for part in rule.conditions}
        service, user = parts["service's median rt"], parts["user's median rt"]
        assert (service.step, service.effect["rt"], user.effect["rt"]) == pytest.approx(
            (2, 4, 2**0.5), rel=1e-4
        )
        assert rule.then["rt"] == pytest.approx(3 * service.around**2 * user.around**0.5, rel=1e-4)


def test_each_input_gets_its_own_factor_of_one_prediction(law):
    measured = set(probes().query("user == 3").service)
    pair = law.pair(3, min(set(range(40)) - measured))
    assert pair.by_rules == pytest.approx(pair.predicted, rel=1e-4)
    powers = {"service's median rt": 2, "user's median rt": 0.5}
    for part in pair.inputs:
        expected = (part["value"] / part["typical"]) ** powers.get(part["input"], 0)
        assert part["effect"]["rt"] == pytest.approx(expected, rel=1e-4)


def test_noise_shows_as_low_fidelity_and_is_said():
    explanation = explain(fit(read(probes()), PowerLaw(noise=50)), rules=2)
    assert explanation.fidelity.r2["rt"] < 0.05
    _, fidelity, *_ = describe_rules(explanation)
    assert "rough guide" in fidelity.lines[-1]


def test_a_pair_that_the_rules_miss_is_flagged(law):
    service = min(set(range(40)) - set(probes().query("user == 3").service))
    assert law.pair(3, service).missed == []
    other = replace(law, model=fit(law.model.data, PowerLaw(noise=50)))
    assert "miss this pair's rt" in next(describe_pair(other, other.pair(3, service))).lines[-1]


def test_effects_and_rules_both_multiply_up_to_the_rules_value(model):
    data = model.data
    pair = explain(model).pair(data.users.ids[data.user[5]], data.services.ids[data.service[5]])
    assert_allclose(list(pair.measured.values()), data.values[5])
    for name, value in pair.by_rules.items():
        assert pair.typical[name] * np.prod([part["effect"][name] for part in pair.inputs]) == pytest.approx(
            value
        )
        assert np.prod([part["output"][name] ** part["firing"] for part in pair.rules]) == pytest.approx(
            value
        )


def test_held_out_measurements_do_not_shape_the_rules():
    table = probes()
    before = explain(fit(read(table), "imean"), of="measurements", rules=2)
    held = np.isclose(np.log(table.rt.to_numpy())[:, None], before.held_out.rt, rtol=0, atol=1e-6).any(axis=1)
    table.loc[held, "rt"] *= 100
    after = explain(fit(read(table), "imean"), of="measurements", rules=2)
    assert after.rules() == before.rules()
    assert after.fidelity.r2["rt"] < 0 < 0.9 < before.fidelity.r2["rt"]


@pytest.mark.parametrize(
    ("name", "shape"),
    [("reliability", lambda x: np.clip(x - 0.5, 0, 1)), ("rating", lambda x: np.clip(x.round(), 1, 5))],
)
def test_bounded_attributes_stay_linear(name, shape):
    table = probes(name)
    explanation = explain(
        fit(read(table.assign(**{name: shape(table[name])}), attributes=[name]), "imean"), rules=2
    )
    assert explanation.scales == {name: "linear"}
    assert [one.name for one in explanation.inputs] == [f"service's mean {name}"]
    (part,) = explanation.rules()[0].conditions
    assert part.effect[name] == pytest.approx(part.step, rel=0.05)


def test_a_constant_model_gets_one_rule_and_no_r2():
    explanation = explain(fit(read(probes().assign(rt=0.3)), "imean"))
    (rule,) = explanation.rules()
    assert rule.then["rt"] == pytest.approx(0.3)
    assert strict_json(json.dumps(explanation.to_dict()))["fidelity"]["rt"]["r2"] is None


def test_strangers_on_both_sides(law):
    newcomers = {f"{side}s": pd.DataFrame({side: ["new"]}) for side in ("user", "service")}
    explanation = explain(fit(law.model.data, "imean").described(**newcomers), rules=2)
    pair = explanation.pair("new", "new")
    assert pair.cold == ["user", "service"]
    assert 0.3 < pair.by_rules["rt"] < 3
    assert "No measurement shares" in list(describe_pair(explanation, pair))[-1].lines[0]


def test_too_small_a_model_is_refused():
    tiny = pd.DataFrame({"user": list("aab"), "service": list("xyx"), "rt": [1, 2, 3]})
    with pytest.raises(InputError, match="4 predictions of 'rt' are too few"):
        explain(fit(read(tiny), "imean"))


def test_the_command_prints_rules_and_json_that_agree(jqsp, saved):
    text, whole = jqsp("explain", saved).stdout, strict_json(jqsp("explain", saved, "--json").stdout)
    assert text.count("\n  IF ") == len(whole["rules"]) == 5
    assert all(f"{row['r2']:.3f}" in text for row in whole["fidelity"].values())


def test_the_command_explains_a_newcomer_whose_id_looks_like_markup(jqsp, saved, model, tmp_path):
    name, service = r"[red]$\nope$", model.data.services.ids[0]
    model.data.users.context[:1].set_axis([name]).rename_axis("user").to_csv(tmp_path / "users.csv")
    command = ["explain", saved, "--user", name, "--service", service, "--users", tmp_path / "users.csv"]
    text = jqsp(*command, "--plot", tmp_path / "rules.svg").stdout
    assert f"User {name} on" in text and "The user has no measurement" in text
    assert f"user {name} on" in (tmp_path / "rules.svg").read_text(encoding="utf-8")
    pair = strict_json(jqsp(*command, "--json").stdout)["pair"]
    predicted = model.predict(
        pd.DataFrame({"user": [name], "service": [service]}), users=tmp_path / "users.csv"
    )
    assert pair["predicted"]["tp"] == pytest.approx(predicted.tp[0])
    assert pair["cold"] == ["user"] and pair["measurements"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--user", "1"], "both --user and --service"),
        (["--user", "nobody", "--service", "nothing"], "unknown user 'nobody'"),
        (["--plot", "rules.doc"], ".png, .svg, .pdf"),
        (["--plot", "no/such/folder/rules.png"], "cannot write"),
    ],
)
def test_mistakes_on_the_command_line(jqsp, saved, options, words):
    assert words in jqsp("explain", saved, *options, code=2).stderr


@pytest.mark.real_data
def test_three_real_attributes_with_true_zeros(real_data):
    explanation = explain(fit(read(real_data / "reliability" / "measurements.csv"), "imean"))
    assert sorted(explanation.scales.values()) == ["linear", "log", "log"]
    assert (explanation.fidelity.r2 > 0.95).all()


@pytest.mark.parametrize("count", [-3, 2.5])
def test_the_number_of_listed_measurements_is_checked(law, count):
    with pytest.raises(InputError, match="whole number of 0 or more"):
        law.pair(3, 0, measurements=count)
