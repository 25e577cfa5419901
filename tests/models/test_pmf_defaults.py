from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jqsp_jax as jq

PROBES = Path(__file__).parents[2] / "data" / "probes.csv"


def test_the_default_beats_the_service_means_on_a_small_log():
    train, test = jq.split(jq.read(PROBES, attributes="rt,tp"), test=0.2)
    model = jq.fit(train, "pmf")
    assert (jq.evaluate(model, test).mae < jq.evaluate(jq.fit(train, "imean"), test).mae).all()
    assert model.timeless().predict().rt.min() >= np.nanmin(train.values[:, 0])


@pytest.mark.parametrize("factor", [1e-3, 1e3, 1e9])
def test_the_default_does_not_depend_on_the_unit(factor):
    data = jq.simulate(12, 20, 0.6)
    plain = jq.fit(data, "pmf").predict()
    scaled = jq.fit(replace(data, values=factor * data.values), "pmf").predict()
    np.testing.assert_allclose(scaled[["rt", "tp"]], factor * plain[["rt", "tp"]], rtol=1e-3)


@pytest.mark.parametrize("value", [0, 1])
def test_a_constant_is_predicted_as_it_is(value):
    log = pd.DataFrame({"user": list("aab"), "service": list("xyx"), "availability": value})
    assert jq.fit(jq.read(log), "pmf").predict().availability.tolist() == [value] * 4


def test_a_rank_that_cannot_fit_in_memory_is_refused():
    with pytest.raises(jq.InputError, match="lower rank"):
        jq.fit(jq.simulate(12, 20), "pmf", rank=10**12)
