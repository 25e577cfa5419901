from zipfile import ZipFile

import pandas as pd
import pytest

import jqsp_jax as jq
from jqsp_jax.files import check_output, replacing


@pytest.mark.parametrize(
    "name", ["rtMatrix.txt", "dataset1/wslist.txt", "u.data", "ratings.dat", "ratings.csv.gz"]
)
def test_no_file_of_a_data_set_can_be_an_output(tmp_path, name):
    (tmp_path / "dataset1").mkdir()
    for file in name, "earlier.jqsp":
        (tmp_path / file).touch()
    check_output(tmp_path / "earlier.jqsp", [tmp_path])
    with pytest.raises(jq.InputError, match="is an input"):
        check_output(tmp_path / name, [tmp_path])


def test_the_folder_of_a_download_stands_for_its_archive(tmp_path):
    with ZipFile(tmp_path / "wsdream_dataset1.zip", "w") as archive:
        archive.writestr("dataset1/rtMatrix.txt", "1 2\n-1 4\n")
    assert jq.read(tmp_path).frame().rt.tolist() == [1, 2, 4]
    with pytest.raises(jq.InputError, match="is an input"):
        check_output(tmp_path / "wsdream_dataset1.zip", [tmp_path])


def test_a_tilde_is_the_home_folder_for_reading_and_writing(tmp_path, monkeypatch):
    for variable in "HOME", "USERPROFILE":
        monkeypatch.setenv(variable, str(tmp_path))
    pd.DataFrame({"user": ["a"], "service": ["x"], "rt": [2.0]}).to_csv(tmp_path / "log.csv", index=False)
    jq.fit(jq.read("~/log.csv"), "imean").save("~/m.jqsp")
    assert jq.load("~/m.jqsp").predict().rt.tolist() == [2]
    with pytest.raises(jq.InputError, match="is an input"):
        check_output(tmp_path / "log.csv", ["~/log.csv"])
    assert sorted(file.name for file in tmp_path.iterdir()) == ["log.csv", "m.jqsp"]


@pytest.mark.parametrize("length", [250, 300])
def test_a_name_too_long_for_its_draft_is_refused(tmp_path, length):
    path = tmp_path / ("m" * length)
    with pytest.raises(jq.InputError, match="cannot write"):
        check_output(path)
    with pytest.raises(jq.InputError, match="cannot write"), replacing(path) as draft:
        draft.touch()
