import json
import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from safetensors.numpy import save_file

from jqsp_jax import InputError, storage
from jqsp_jax.files import check_output, replacing
from jqsp_jax.storage import load_tree, save_tree

tensors = arrays(st.sampled_from(["f4", "f8", "i4", "u1", "?"]), array_shapes(min_dims=0, min_side=0))
leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | tensors.map(np.transpose)
trees = st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("storage")


@pytest.fixture(scope="module")
def saved(folder):
    save_tree(folder / "whole", "model", {"name": "München", "weights": np.arange(6.0).reshape(2, 3)})
    return (folder / "whole").read_bytes()


@given(trees)
def test_a_tree_comes_back_as_it_was_saved(folder, tree):
    save_tree(folder / "tree", "model", {"tree": tree})
    np.testing.assert_equal(load_tree(folder / "tree", "model").tree, {"tree": tree})


def test_a_users_key_is_never_taken_for_a_tensor(tmp_path):
    tree = {"array": np.ones(2), "own": {"$tensor": "0"}, "list": {"$tensor": []}}
    save_tree(tmp_path / "tree", "model", tree)
    np.testing.assert_equal(load_tree(tmp_path / "tree", "model").tree, tree)


def test_the_header_does_not_grow_with_the_content(tmp_path):
    """safetensors refuses a header of over 100 MB."""
    tree = {"vocabulary": [f"word-{number}" for number in range(50_000)]}
    save_tree(tmp_path / "tree", "model", tree)
    assert int.from_bytes((tmp_path / "tree").read_bytes()[:8], "little") < 500
    assert load_tree(tmp_path / "tree", "model").tree == tree


def test_every_truncation_and_every_changed_byte_is_refused(saved, tmp_path):
    changed = [saved[:at] + bytes([saved[at] ^ 1]) + saved[at + 1 :] for at in range(len(saved))]
    for content in [saved[:size] for size in range(len(saved))] + changed:
        (tmp_path / "bad").write_bytes(content)
        with pytest.raises(InputError, match="bad"):
            load_tree(tmp_path / "bad", "model")


def test_foreign_missing_and_newer_files_are_named(tmp_path, monkeypatch):
    save_file({"x": np.ones(1)}, tmp_path / "foreign", {"format": "pt"})
    (tmp_path / "text").write_text(json.dumps({"jqsp": "model"}))
    save_tree(tmp_path / "rules", "rules", {})
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT_VERSION", storage.FORMAT_VERSION + 1)
        save_tree(tmp_path / "newer", "model", {})
    causes = dict.fromkeys(["foreign", "text", "rules"], "not a jqsp model") | {
        "newer": "upgrade",
        "no": "no such",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            load_tree(tmp_path / name, "model")


def test_an_interrupted_write_leaves_the_old_file_and_no_draft(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "file") as draft:
        draft.write_text("ne")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "old")]


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_a_replaced_file_keeps_its_link_and_its_mode(tmp_path):
    (tmp_path / "file").touch(mode=0o600)
    (tmp_path / "link").symlink_to("file")
    with replacing(tmp_path / "link") as draft:
        draft.write_text("new")
    assert (tmp_path / "file").read_text() == "new"
    assert (tmp_path / "file").stat().st_mode & 0o777 == 0o600


def test_outputs_that_cannot_be_written_or_are_inputs_are_refused(tmp_path):
    (table := tmp_path / "rtMatrix.txt").touch()
    cases = [(tmp_path / "no" / "m", [], "cannot write"), (tmp_path, [], "not a regular file")]
    cases += [(table, [None, source], "is an input") for source in (table, tmp_path)]
    for output, inputs, cause in cases:
        with pytest.raises(InputError, match=cause):
            check_output(output, inputs)
