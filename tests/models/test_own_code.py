"""A file opens only with the user's code as it was set up in the fit."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import pytest

import jqsp_jax as jq
from jqsp_jax.models.baselines.means import UserMean


class Blend(nn.Module):
    sharpness: float = 1.0
    activation: Any = nn.relu
    inner: Any = None


class Other(Blend):
    pass


@dataclass(frozen=True)
class Own(UserMean):
    part: Any = Blend


def saved(part, tmp_path):
    model = jq.fit(jq.simulate(3, 4), Own(part))
    model.save(tmp_path / "m.jqsp")
    return model


DIFFERENT = [
    (lambda: Blend(sharpness=2.0), Blend(sharpness=3.0)),
    (lambda: Blend(sharpness=2.0), Blend),
    (lambda: Blend, Blend(sharpness=2.0)),
    (lambda: Blend(), Other()),
    (lambda: Blend(activation=nn.tanh), Blend()),
    (lambda: Blend(inner=Blend(2.0)), Blend(inner=Blend(3.0))),
    (lambda: Blend(inner=np.ones(2)), Blend(inner=np.zeros(2))),
    (lambda: Blend(inner={"a": 1}), Blend(inner={"a": 2})),
    (lambda: partial(nn.elu, alpha=1), partial(nn.elu, alpha=2)),
    (lambda: jax.nn.initializers.normal(0.1), jax.nn.initializers.normal(0.2)),
]


@pytest.mark.parametrize(("make", "other"), DIFFERENT)
def test_the_same_settings_open_the_file_and_others_do_not(tmp_path, make, other):
    model = saved(make(), tmp_path)
    assert jq.load(tmp_path / "m.jqsp", Own(make())).predict().equals(model.predict())
    with pytest.raises(jq.InputError, match="was fitted with part="):
        jq.load(tmp_path / "m.jqsp", Own(other))


def test_the_message_gives_both_settings(tmp_path):
    saved(Blend(sharpness=2.0), tmp_path)
    with pytest.raises(jq.InputError, match=r"Blend\(sharpness=2.0.*not Blend\(sharpness=1.0"):
        jq.load(tmp_path / "m.jqsp", Own)
