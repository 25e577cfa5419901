from dataclasses import dataclass
from typing import Literal

import numpy as np
import pytest

from jqsp_jax import InputError
from jqsp_jax.settings import Fraction, Settings, Size, configure


@dataclass(frozen=True)
class Example(Settings):
    steps: Size | None = 5
    rate: Fraction = 0.1
    hidden: tuple[Size, ...] = (2,)
    loss: Literal["l1", "l2"] = "l1"
    bias: bool = True


def test_text_becomes_each_fields_type():
    changes = {"steps": "none", "rate": "1e-3", "hidden": "64,32", "loss": "l2", "bias": "False"}
    assert configure(Example(), changes) == Example(None, 0.001, (64, 32), "l2", False)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"setps": 1}, "did you mean 'steps'"),
        ({"steps": 2.5}, "a whole number"),
        ({"steps": 0}, "greater than 0"),
        ({"hidden": [4, -1]}, "greater than 0"),
        ({"rate": "nan"}, "a finite number"),
        ({"rate": 1}, "less than 1"),
        ({"loss": "l3"}, "'l1' or 'l2'"),
        ({"bias": "maybe"}, "true or false"),
    ],
)
def test_a_mistake_is_named(change, cause):
    with pytest.raises(InputError, match=cause):
        configure(Example(), change)
    if "setps" not in change:
        with pytest.raises(InputError, match=cause):
            Example(**change)


@dataclass(frozen=True)
class Unusual(Settings):
    module: "ImportedOnlyForTypeCheckers | None" = None  # noqa: F821
    order: "Literal[1, 2]" = 1
    widths: tuple[int, ...] = ()


def test_an_annotation_that_cannot_be_resolved_leaves_the_other_settings_usable():
    assert Unusual(module=print, order=2).module is print


def test_a_numeric_choice_is_set_from_text():
    assert configure(Unusual(), {"order": "2"}).order == 2


@pytest.mark.parametrize("widths", [np.array([2, 3]), range(2, 4), [2, 3], "2,3"])
def test_any_sequence_gives_a_tuple(widths):
    assert Unusual(widths=widths).widths == (2, 3)


def test_a_set_is_refused_because_it_has_no_order():
    with pytest.raises(InputError, match="widths cannot be"):
        Unusual(widths={64, 32, 8})
