"""Saving loses nothing that the user wrote, and no edit is ignored. Release 0.2.0 wrote `saved/`."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from jqsp_jax.errors import InputError
from jqsp_jax.selection.preferences import load_net, reweight, save_net, select
from jqsp_jax.selection.preferences.mlp_scorer import MlpScorer

SAVED = Path(__file__).parent / "saved"
FIRST, SECOND = ([f"sp{digit}" for digit in order] for order in ("14853276", "24"))
NETWORK = MlpScorer(np.array([[1.0], [-2.0]]), np.zeros(1), np.ones(1), np.array(0.0))


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new, 1))


def scores(net, candidates):
    return select(net, candidates).set_index("service").score.to_dict()


@pytest.mark.parametrize("output", ["net.toml", "other.toml"])
@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_the_users_text_survives_two_adjustments(jqsp, files, storage, stores, output, encoding, newline):
    text = (
        "# Für mich" + Path("net.toml").read_text().replace("times = 3 },", "times=3 },  # why") + "# end\n"
    )
    Path("net.toml").write_text(text, encoding, newline=newline)
    expected = storage
    for source, order in (("net.toml", FIRST), (output, SECOND)):
        Path("order.csv").write_text("\n".join(["service", *order]))
        report = jqsp("reweight", source, "stores.csv", "--ranking", "order.csv", "-o", output).stdout
        expected = reweight(expected, stores, ranking=order).net
        assert text.replace("\n", newline) in Path(output).read_bytes().decode(encoding)
        assert load_net(output) == expected
        assert "0.7143" in report
    assert load_net(output).stated == storage.weights
    assert Path(output).read_text(encoding).count("# Learned") == 1
    assert expected != reweight(storage, stores, ranking=SECOND).net


def test_notes_among_the_learned_tables_survive_their_replacement(files):
    network = MlpScorer(np.ones((3, 2)), np.zeros(2), np.ones(2), np.array(0.0))
    save_net(replace(load_net("net.toml"), network=network), "net.toml")
    net = load_net("net.toml")
    edit("net.toml", "[network]", "[network] # from March")
    edit("net.toml", "biases = [", "biases = [ # it's odd\n")
    Path("net.toml").write_text(Path("net.toml").read_text() + "# ask Ann")
    for again in (net, replace(net, network=None), net):
        save_net(again, "net.toml")
        assert load_net("net.toml") == again
        text = Path("net.toml").read_text()
        assert [text.count(note) for note in ("# from March", "# it's odd", "# ask Ann")] == [1, 1, 1]


def test_an_edit_made_since_loading_is_not_overwritten(files):
    net = load_net("net.toml")
    edit("net.toml", "times = 3", "times = 4")
    with pytest.raises(InputError, match="now states other preferences"):
        save_net(net, "net.toml")
    assert "times = 4" in Path("net.toml").read_text()


@pytest.mark.parametrize(
    ("old", "new", "keeps_weights"),
    [
        ("weight = 3", "weight = 0.1", False),
        ("by = [1, 3]", "by = [2, 3]", True),
        ("[0.5, 2.0]", "[0.35, 2.0]", True),
    ],
)
@pytest.mark.parametrize("network", [None, NETWORK])
def test_an_edit_takes_effect(files, texts, endpoints, notes, network, old, new, keeps_weights):
    Path("net.toml").write_text(texts["speed"])
    adjusted = replace(load_net("net.toml"), weights={"rt": 0.5, "country": 0.5}, network=network)
    save_net(adjusted, "net.toml")
    assert load_net("net.toml") == adjusted
    assert not notes.text
    edit("net.toml", old, new)
    Path("plain.toml").write_text(texts["speed"].replace(old, new))
    expected = load_net("plain.toml")
    if keeps_weights:
        expected = replace(expected, weights=adjusted.weights)
    assert scores(load_net("net.toml"), endpoints) == scores(expected, endpoints)
    assert ("[adjusted] was fitted" in notes.text) == (not keeps_weights)
    assert ("[network] was fitted" in notes.text) == (network is not None)


def test_an_edited_ratio_takes_effect(files, stores):
    save_net(reweight(load_net("net.toml"), stores, ranking=FIRST).net, "net.toml")
    edit("net.toml", "times = 5", "times = 1")
    np.testing.assert_allclose(load_net("net.toml").weight_vector, [0.6, 0.2, 0.2])


@pytest.mark.parametrize("name", ["weights", "network"])
def test_released_nets_score_as_they_did(files, stores, notes, name):
    expected = pytest.approx(json.loads((SAVED / "scores.json").read_text())[name], abs=1e-11)
    shutil.copy(SAVED / f"{name}.toml", "net.toml")
    net = load_net("net.toml")
    assert scores(net, stores) == expected
    assert ("not by its weights" in notes.text) == (name == "network")
    save_net(net, "net.toml")
    notes.clear()
    assert scores(load_net("net.toml"), stores) == expected
    assert not notes.text


def test_an_edited_weight_in_a_released_net_takes_effect(files):
    shutil.copy(SAVED / "network.toml", "net.toml")
    edit("net.toml", "weight = 0.", "weight = 10.")
    net = load_net("net.toml")
    assert net.network is None
    assert net.weights["platform"] == pytest.approx((10 + 15 / 21) / 11)


@pytest.mark.parametrize(
    "content",
    [
        b"user,service,rt\na,b,1\n",
        b'[project]\nname = "x"\n',
        b"[attributes.rt]\nunit = 1\n",
        b"\x08\0\0\0\xff",
    ],
)
def test_a_file_of_another_kind_is_never_replaced(jqsp, files, storage, content):
    Path("mine.toml").write_bytes(content)
    with pytest.raises(InputError, match="not a preference net"):
        save_net(storage, "mine.toml")
    # The ranking does not exist, so the refusal comes before any reading.
    result = jqsp("reweight", "net.toml", "stores.csv", "--ranking", "no.csv", "-o", "mine.toml", code=2)
    assert "not a preference net" in result.stderr
    assert Path("mine.toml").read_bytes() == content
