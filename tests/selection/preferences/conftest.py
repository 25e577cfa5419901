"""The data storage example of Jiang (2015), and a net with bins and a fallback rule."""

import itertools
import tomllib

import pandas as pd
import pytest

from jqsp_jax.selection.preferences import make_net

STORAGE = """
importance = [
    { more = "platform", less = "location", times = 3 },
    { more = "location", less = "provider", times = 5 },
]

[attributes.platform]
rules = [{ prefer = ["file", "database"], by = [2] }]

[attributes.location]
rules = [
    { when = { platform = "file" }, prefer = ["new_york", "beijing"], by = [1] },
    { when = { platform = "database" }, prefer = ["beijing", "new_york"], by = [3] },
]

[attributes.provider]
rules = [
    { when = { location = "new_york" }, prefer = ["public", "private"], by = [3] },
    { when = { location = "beijing" }, prefer = ["private", "public"], by = [2] },
]
"""

SPEED = """
tie_break = ["rt", "-tp"]

[attributes.rt]
weight = 3
bins = [0.5, 2.0]
labels = ["fast", "ok", "slow"]
rules = [{ prefer = ["fast", "ok", "slow"], by = [1, 3] }]

[attributes.country]
weight = 1
other = "elsewhere"
rules = [
    { when = { rt = "fast" }, prefer = ["Germany", "elsewhere"], by = [4] },
    { prefer = ["Germany", "elsewhere"] },
]
"""


@pytest.fixture
def texts():
    return {"storage": STORAGE, "speed": SPEED}


@pytest.fixture
def storage():
    return make_net(tomllib.loads(STORAGE))


@pytest.fixture
def speed():
    return make_net(tomllib.loads(SPEED))


@pytest.fixture
def stores():
    patterns = itertools.product(["file", "database"], ["new_york", "beijing"], ["public", "private"])
    rows = [(f"sp{number}", *pattern) for number, pattern in enumerate(patterns, 1)]
    return pd.DataFrame(rows, columns=["service", "platform", "location", "provider"])


@pytest.fixture
def endpoints():
    countries = ["France", "Germany", "Germany", "France", "Germany"]
    return pd.DataFrame(
        {"service": list("12345"), "rt": [0.3, 0.5, 0.4, 2.5, 0.2], "country": countries, "tp": 9}
    )


@pytest.fixture
def files(tmp_path, monkeypatch, stores):
    """A working folder that holds net.toml and stores.csv."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.toml").write_text(STORAGE)
    stores.to_csv("stores.csv", index=False)
    return tmp_path
