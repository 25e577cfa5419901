"""Users name their columns, and no name may change what a result holds."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import jqsp_jax as jq
from jqsp_jax.models.baselines.means import ServiceMean
from jqsp_jax.models.interface import Forecast
from jqsp_jax.selection.preferences import make_net

LOG = pd.DataFrame({"user": list("aab"), "service": list("xyx"), "rt": [1, 5, 3.0]})


@dataclass(frozen=True)
class Banded(ServiceMean):
    def forecaster(self, state, data):
        score = self.scorer(state, data)
        return lambda user, service, level: Forecast(*(score(user, service) + d for d in (0, 0.5, -1, 1)))


def test_predictions_keep_attributes_named_like_their_own_columns():
    data = jq.read(LOG.assign(rt_mean=10.0, cold=20.0), attributes="rt,rt_mean,cold")
    row = jq.fit(data, Banded).predict().iloc[0]
    assert row[["rt", "rt_mean", "cold", "rt_mean_", "rt_mean_mean", "cold_"]].tolist() == [
        2,
        10,
        20,
        2.5,
        10.5,
        "",
    ]


@pytest.mark.parametrize(("name", "column"), [("source", "source"), ("cold", "cold"), ("rank", "rank_")])
def test_recommendations_keep_the_attribute_and_the_rank(name, column):
    model = jq.fit(jq.read(LOG.rename(columns={"rt": name}), attributes=name), "imean")
    table = jq.recommend(model, "b", best="highest")
    assert (table[column].tolist(), table["rank"].tolist()) == ([5, 3], [1, 2])


@pytest.mark.parametrize("name", ["cold", "measured", "user"])
def test_a_net_reads_context_named_like_a_column_of_the_result(name):
    services = pd.DataFrame({"service": list("xy"), name: ["yes", "no"]})
    net = make_net(
        {"attributes": {name: {"weight": 1, "rules": [{"prefer": ["no", "yes"], "by": [1]}]}}}, "net"
    )
    table = jq.recommend_preferred(jq.fit(jq.read(LOG, services=services), "imean"), "b", net)
    assert (table.service.tolist(), table[name].tolist()) == (["y", "x"], ["no", "yes"])


def test_an_attribute_cannot_take_the_name_of_an_id_column():
    with pytest.raises(jq.InputError, match="keep that name for ids"):
        jq.read(LOG.set_axis(["client", "service", "user"], axis=1), user_column="client", attributes="user")


def test_an_attribute_named_weight_is_not_replaced_by_the_weights():
    data = jq.read(LOG.assign(weight=7.0, n=2.0), attributes="weight", weight="n")
    assert data.frame().iloc[0][["weight", "weight_"]].tolist() == [7, 2]


def test_callers_in_a_column_named_service_stay_users():
    calls = LOG.set_axis(["service", "target", "rt"], axis=1)
    data = jq.read(calls, user_column="service", service_column="target")
    model = jq.fit(data.take([0]), "imean").update(data)
    pd.testing.assert_frame_equal(model.data.frame(), data.frame())
    pd.testing.assert_frame_equal(model.predict(model.predict()), model.predict())
    with pytest.raises(jq.InputError, match="two id columns"):
        model.predict(calls[["service"]])


def test_a_success_flag_may_be_named_availability():
    log = pd.concat([LOG.assign(availability="yes"), LOG[:1].assign(rt=0.002, availability="no")])
    data = jq.read(log, success="availability")
    assert data.frame().iloc[0][["rt", "availability"]].tolist() == [1, 0.5]
    np.testing.assert_array_equal(jq.fit(data, "imean").update(data).data.values, data.values)


def test_predictions_keep_the_index_of_a_frame_with_a_blank_row():
    pairs = pd.DataFrame({"user": ["a", None, "b"], "service": ["x", None, "y"]}, index=list("pqr"))
    assert jq.fit(jq.read(LOG), "imean").predict(pairs).rt.to_dict() == {"p": 2, "r": 5}
