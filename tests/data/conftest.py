import logging

import pytest


@pytest.fixture
def notes(caplog, monkeypatch):
    """What the library tells the user, in `notes.text`."""
    monkeypatch.setattr(logging.getLogger("jqsp_jax"), "propagate", True)  # a command turns this off
    caplog.set_level(logging.INFO, "jqsp_jax")
    return caplog
