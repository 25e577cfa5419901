import re
from dataclasses import replace
from types import MappingProxyType

import numpy as np
import pytest

from jqsp_jax.errors import InputError
from jqsp_jax.selection.preferences import Net, load_net, make_net, save_net
from jqsp_jax.selection.preferences.mlp_scorer import MlpScorer
from jqsp_jax.selection.preferences.preference import Preference, Rule

EITHER = {"rules": [{"prefer": ["a", "b"]}]}
LAST_RATIO = '{ more = "location", less = "provider", times = 5 },'
NETWORK = "by = [2] }]\n[network]\nbiases = [0]\noutput = [1]\noffset = 0\nhidden = "

# Each is one edit of a sound net, and what the message must say.
STORAGE_MISTAKES = [
    ("[attributes.location]", "[attributes.location", "is not valid TOML.*line 10"),
    ("importance =", "importances =", "unknown key 'importances'; did you mean 'importance'"),
    ("importance =", "format = 2.5\nimportance =", "format should be a whole number"),
    ("importance =", "format = 3\nnovelty = 1\nimportance =", "format 3.*upgrade"),
    ("importance =", 'format = "1"\nimportance =', "format should be a whole number"),
    ("prefer = ", "prefers = ", "unknown key 'prefers'; did you mean 'prefer'"),
    ("[attributes.provider]", "[attributes.provider]\nwieght = 1", "'provider': unknown key 'wieght'"),
    ('"new_york"], by = [3]', '"new_york"], gaps = [3]', "'location': rule 2: unknown key 'gaps'"),
    ('{ prefer = ["file", "database"], ', "{ ", "'platform': rule 1: the key 'prefer' is missing"),
    (
        '{ prefer = ["file"',
        '{ when = { provider = "public" }, prefer = ["file"',
        "'location': rule 1: .*cycle platform -> location -> provider -> platform",
    ),
    ('platform = "database"', 'location = "beijing"', "'location': rule 2: .*cycle location -> location"),
    (
        'platform = "database"',
        'platfrom = "database"',
        "'location': rule 2: unknown parent 'platfrom'; did you",
    ),
    ('platform = "database"', 'platform = "db"', "'location': rule 2: unknown platform value 'db'"),
    ('["private", "public"]', '["private", "pubic"]', "'provider': rule 2: unknown value 'pubic'; did you"),
    ('["private", "public"]', '["private", "private"]', "'provider': rule 2: prefer: it repeats 'private'"),
    ('["public", "private"]', '["public"]', "'provider': rule 1: prefer omits 'private'"),
    ('["public", "private"]', "[]", "'provider': rule 1: prefer: it is empty"),
    ('["public", "private"]', '"public"', "'provider': rule 1: prefer: it should be a list"),
    (
        'location = "beijing"',
        'location = "new_york"',
        "'provider': no rule applies when location = 'beijing'",
    ),
    ('{ location = "beijing" }', '"beijing"', "'provider': rule 2: when: it should be a table"),
    ("by = [1]", "by = [-1]", "'location': rule 1: the gap -1 is negative"),
    ("by = [1]", "by = [1, 1]", "'location': rule 1: by needs .* 1, not 2"),
    ("by = [1]", "by = [nan]", "'location': rule 1: by: it should be a finite number"),
    ("times = 5", "times = 0", "importance 2: .*'location' over 'provider'.* must be positive"),
    ("times = 5", "times = inf", "importance 2: .*'location' over 'provider'.* finite"),
    ('less = "provider"', 'less = "vendor"', "importance 2: unknown attribute 'vendor'"),
    (
        LAST_RATIO,
        LAST_RATIO + '{ more = "platform", less = "provider", times = 8 }',
        "importance 3: 'platform' at 8 times 'provider' contradicts .* 15",
    ),
    (LAST_RATIO, "", "'provider': no importance connects it to platform, location"),
    (
        "[attributes.provider]",
        "[attributes.provider]\nweight = 1",
        "'provider': it has a weight, and .* importance",
    ),
    ("by = [2] }]", NETWORK + "{ platform = [1] }", "network: it was fitted to platform, and"),
    (
        "by = [2] }]",
        NETWORK + "{ platform = [1], location = [1], provider = [] }",
        "network: its lists differ",
    ),
]
SPEED_MISTAKES = [
    ("weight = 3", "weight = -3", "'rt': weight: it should be greater than 0"),
    ("weight = 3", "weight = nan", "'rt': weight: it should be a finite number"),
    ("weight = 3", 'weight = "3"', "'rt': weight: it should be a number, not '3'"),
    ("weight = 3", "weight = true", "'rt': weight: it should be a number, not True"),
    ("rules = [{ prefer", "rules = [1, { prefer", "'rt': rule 1: it should be a table, not 1"),
    ('tie_break = ["rt"', "tie_break = [0.5", "tie_break: it should be text in quotation marks, not 0.5"),
    ("weight = 1", "", "'country': it has no weight"),
    ("[0.5, 2.0]", "[2.0, 0.5]", "'rt': bins must increase"),
    ("[0.5, 2.0]", "[0.5, 0.5]", "'rt': bins must increase"),
    ("[0.5, 2.0]", "[0.5]", "'rt': .* need 2 labels, not 3"),
    ("bins = [0.5, 2.0]", "", "'rt': labels need bins"),
    ('labels = ["fast", "ok"', 'labels = ["fast", "fine"', "'rt': rule 1: unknown value 'ok'"),
    ('other = "elsewhere"', 'other = "abroad"', "'country': rule 1: prefer omits 'abroad'"),
]


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [("storage", *case) for case in STORAGE_MISTAKES] + [("speed", *case) for case in SPEED_MISTAKES],
)
def test_a_mistake_is_named_by_file_attribute_and_rule(tmp_path, texts, name, old, new, message):
    path = tmp_path / "mine.toml"
    path.write_text(texts[name].replace(old, new, 1))
    with pytest.raises(InputError, match=f"^{re.escape(str(path))}.*{message}"):
        load_net(path)


A_OVER_B = Rule({}, ("a", "b"), (1,))
X = Preference("x", "x", ("a", "b"), (A_OVER_B,))


def net_with_condition(**when):
    y = Preference("y", "y", ("a", "b"), (replace(A_OVER_B, when=when),))
    return Net({"x": X, "y": y}, {"x": 0.5, "y": 0.5})


@pytest.mark.parametrize(
    ("construct", "message"),
    [
        (lambda: Rule({}, ("a", "a"), (1,)), "prefer: it repeats 'a'"),
        (lambda: Rule({}, {"a", "b"}, (1,)), "prefer: it should be a list, not a set"),
        (lambda: Rule({}, ("a", "b"), ()), "by needs .* 1, not 0"),
        (lambda: Rule({}, ("a", "b"), (-1,)), "the gap -1 is negative"),
        (lambda: replace(X, rules=()), "attribute 'x': it has no rule"),
        (lambda: replace(X, values=("a", "b", "c")), "attribute 'x': rule 1: prefer omits 'c'"),
        (lambda: replace(X, bins=(1, 2)), "attribute 'x': .* need 3 labels, not 2"),
        (lambda: replace(X, other="c"), "attribute 'x': unknown other value 'c'"),
        (lambda: Net({}, {}), "no attributes"),
        (lambda: Net({"y": X}, {"y": 1}), "attribute 'y': its preference is named 'x'"),
        (lambda: Net({"x": X}, {"y": 1}), "it weighs y, and the net has x"),
        (lambda: Net({"x": X}, {"x": -1}), "weights: x: it should be greater than 0"),
        (lambda: Net({"x": X}, {"x": 3}), "the weights sum to 3"),
        (lambda: net_with_condition(z="a"), "attribute 'y': rule 1: unknown parent 'z'"),
        (lambda: net_with_condition(y="a"), "attribute 'y': rule 1: .*cycle y -> y"),
        (lambda: net_with_condition(x="a"), "attribute 'y': no rule applies when x = 'b'"),
    ],
)
def test_the_parts_of_a_net_are_checked_when_constructed_directly(construct, message):
    with pytest.raises(InputError, match=message):
        construct()


def test_lists_any_mapping_and_numpys_numbers_give_the_same_net():
    direct = Net({"x": Preference("x", "x", ["a", "b"], [Rule({}, ["a", "b"], [1])])}, {"x": 1})
    rule = MappingProxyType({"prefer": ["a", "b"], "by": [np.int64(1)]})
    attribute = MappingProxyType({"weight": np.float32(2), "rules": [rule]})
    assert direct == make_net(MappingProxyType({"attributes": MappingProxyType({"x": attribute})}))


def test_a_missing_or_empty_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"cannot read .*net\.toml"):
        load_net(tmp_path / "net.toml")
    (tmp_path / "net.toml").touch()
    with pytest.raises(InputError, match="'attributes' is missing"):
        load_net(tmp_path / "net.toml")


def test_weights_come_from_ratios_or_weights_or_are_equal(storage, speed):
    np.testing.assert_allclose(storage.weight_vector, np.array([15, 5, 1]) / 21)
    assert speed.weights == pytest.approx({"rt": 0.75, "country": 0.25})
    assert make_net({"attributes": {"x": EITHER, "y": EITHER}}).weights == {"x": 0.5, "y": 0.5}


def test_ratios_may_come_in_any_order_and_close_a_loop():
    ratios = [("a", "b", 2), ("d", "c", 3), ("c", "b", 4), ("a", "d", 0.167)]
    importance = [dict(zip(("more", "less", "times"), ratio, strict=True)) for ratio in ratios]
    net = make_net({"importance": importance, "attributes": dict.fromkeys("abcd", EITHER)})
    np.testing.assert_allclose(net.weight_vector, np.array([2, 1, 4, 12]) / 19)


def test_a_rule_that_cannot_apply_is_pointed_out(notes):
    rules = [{"prefer": ["a", "b"]}, {"when": {"x": "a"}, "prefer": ["b", "a"]}]
    make_net({"attributes": {"x": EITHER, "y": {"rules": rules}}})
    assert "'y': rule 2 never applies" in notes.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(tmp_path, texts, encoding):
    path = tmp_path / "net.toml"
    path.write_text(texts["speed"].replace("Germany", "Österreich"), encoding=encoding, newline="\r\n")
    assert load_net(path).preferences["country"].values == ("Österreich", "elsewhere")


def test_a_legacy_encoding_is_refused_and_not_guessed(tmp_path, texts):
    path = tmp_path / "net.toml"
    path.write_text(texts["speed"].replace("Germany", "Österreich"), encoding="cp1252")
    with pytest.raises(InputError, match="line 14 is not UTF-8"):
        load_net(path)


def test_a_saved_net_reads_back_equal(tmp_path, storage, speed):
    rng = np.random.default_rng(0)
    network = MlpScorer(*(rng.normal(size=shape) for shape in [(3, 4), 4, 4, ()]))
    odd = {
        'a "b".c': {"column": "[RT]", "bins": [1], "labels": ["ß", "=1"], "other": "?", "weight": 1e-7},
        "tls": {"rules": [{"when": {'a "b".c': "ß"}, "prefer": [True, 7], "by": [0]}, {"prefer": [7, True]}]},
        "only": {"rules": [{"prefer": ["one"]}], "weight": 0.1},
    }
    odd['a "b".c']["rules"], odd["tls"]["weight"] = [{"prefer": ["=1", "?", "ß"]}], 3
    nets = [storage, speed, replace(storage, network=network), make_net({"attributes": odd})]
    for net in nets:
        save_net(net, tmp_path / "net.toml")
        again = load_net(tmp_path / "net.toml")
        assert [again == each for each in nets] == [net is each for each in nets]
        assert list(again.preferences) == list(net.preferences)
