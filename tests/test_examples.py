"""Everything public has a full docstring, and the examples in docstrings and two example scripts run."""

import doctest
import inspect
import re
import runpy
import shutil
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import jqsp_jax as jq

ROOT = Path(__file__).parents[1]
WITH_EXAMPLES = [
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for file in sorted((ROOT / "jqsp_jax").rglob("*.py"))
    if ">>>" in file.read_text("utf-8")
]
PACKAGES = ["jqsp_jax", "jqsp_jax.graph", "jqsp_jax.nn", "jqsp_jax.selection.preferences"]
PUBLIC = [f"{package}.{name}" for package in PACKAGES for name in import_module(package).__all__]


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_the_examples_run(module, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    failed, tried = doctest.testmod(import_module(module), optionflags=doctest.NORMALIZE_WHITESPACE)
    assert failed == 0
    assert tried > 0


def missing_parts(function):
    text, signature = inspect.getdoc(function) or "", inspect.signature(function)
    arguments = [name for name in signature.parameters if name not in ("self", "cls")]
    missing = [name for name in arguments if not re.search(rf"^ +\*{{0,2}}{name}:", text, re.MULTILINE)]
    has_result = signature.return_annotation not in (None, "None")
    return missing + ["Returns"] * (has_result and not re.search("^(Returns|Yields):", text, re.MULTILINE))


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_its_arguments_its_result_and_an_example(name):
    package, _, attribute = name.rpartition(".")
    public = getattr(import_module(package), attribute)
    assert ">>>" in (public.__doc__ or "")
    functions = {attribute: public}
    if inspect.isclass(public):
        members = {
            key: inspect.unwrap(getattr(value, "__func__", value)) for key, value in vars(public).items()
        }
        functions = {
            key: value
            for key, value in members.items()
            if inspect.isfunction(value)
            and value.__module__.startswith("jqsp_jax")
            and (key == "__call__" or not (key.startswith("_") or key == "setup"))
        }
    assert {key: missing for key, function in functions.items() if (missing := missing_parts(function))} == {}


def script(name):
    return runpy.run_path(str(ROOT / "experiments" / "examples" / f"{name}.py"))["main"]


@pytest.mark.slow
@pytest.mark.usefixtures("quick_compiler")
def test_an_encoder_of_stock_layers_learns_from_both_sides():
    data = jq.simulate(30, 60)
    random = np.random.default_rng(0)
    product = random.uniform(1, 4, 30)[data.user] * random.uniform(1, 4, 60)[data.service]
    data = replace(data, values=np.c_[product, 1 / product])
    error = script("own_encoder")(data, width=8, steps=300, context=True).rmse
    train, test = jq.split(data, test=0.5, seed=0)
    for name in ("umean", "imean"):
        assert (error < 0.5 * jq.evaluate(jq.fit(train, name), test).rmse).all()


@pytest.mark.slow
@pytest.mark.usefixtures("quick_compiler")
def test_a_pmap_loop_on_two_devices_trains_as_on_one():
    data = jq.simulate(12, 20)
    (one, one_norms), (two, two_norms) = (script("own_pmap_loop")(data, count, 10, 4) for count in (1, 2))
    np.testing.assert_allclose(two_norms, one_norms, rtol=1e-3)  # Adam would hide a wrong factor
    np.testing.assert_allclose(two, one, rtol=1e-3)
