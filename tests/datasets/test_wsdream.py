import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jqsp_jax as jq
from jqsp_jax.datasets import wsdream
from jqsp_jax.errors import InputError
from jqsp_jax.reading import read, read_more

FILES = {
    "rtMatrix.txt": b"0.5\t-1\t20.0\t\r\n19.9\t2\t-1\t\r\n",
    "tpMatrix.txt": b"10\t-1\t0.1\t\r\n0\t40\t-1\t\r\n",
    "userlist.txt": b"[User ID]\t[Country]\r\n=======\t\r\n1\tPer\xfa\r\n0\tnull\r\n",
    "wslist.txt": b"[Service ID]\t[AS]\r\n=======\t\r\n0\tAS1 One, Inc.\r\n1\tAS2\r\n2\tAS2\r\n",
}
VALUES = [[0.5, 10], [19.9, np.nan], [2, 40], [np.nan, 0.1]]


def zipped(files, folder="", method=zipfile.ZIP_DEFLATED):
    buffer = BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(folder + name), content, method)
    return buffer.getvalue()


@pytest.fixture
def read_zip(tmp_path):
    def of(content, **options):
        (tmp_path / "set.zip").write_bytes(content)
        return read(tmp_path / "set.zip", **options)

    return of


def assert_whole(data):
    assert (data.user.tolist(), data.service.tolist()) == ([0, 1, 1, 0], [0, 0, 1, 2])
    np.testing.assert_array_equal(data.values, VALUES)
    assert data.users.role("country").fillna("-").tolist() == ["-", "Perú"]
    assert data.services.role("system").tolist() == ["AS1 One, Inc.", "AS2", "AS2"]


def test_a_folder(tmp_path):
    for name, content in FILES.items():
        (tmp_path / name).write_bytes(content)
    assert_whole(read(tmp_path))
    assert_whole(read_more(tmp_path, read(tmp_path)))
    assert read(tmp_path, attributes="tp").values.ravel().tolist() == [10, 40, 0.1]


@pytest.mark.parametrize("folder", ["", "dataset1/", "a/b/", "a\\", "../"])
def test_a_zip_with_any_inner_folder_is_never_unpacked(read_zip, tmp_path, folder):
    assert_whole(read_zip(zipped(FILES | {"old/rtMatrix.txt": b"x", "readme.txt": b"x"}, folder)))
    assert [path.name for path in tmp_path.iterdir()] == ["set.zip"]


def test_repeated_rows_of_the_published_list_describe_the_services_in_their_places(read_zip, tmp_path):
    published = FILES["wslist.txt"].replace(b"\n1\t", b"\n2\t")
    assert_whole(read_zip(zipped(FILES | {"wslist.txt": published})))
    (tmp_path / "wslist.txt").write_bytes(published)
    log = pd.DataFrame({"user": 0, "service": [0, 1, 2], "rt": 1})
    assert read(log, services=tmp_path / "wslist.txt").services.role("system")["1"] == "AS2"


def test_one_matrix_is_enough(read_zip):
    data = read_zip(zipped({"rtMatrix.txt": FILES["rtMatrix.txt"]}))
    assert (data.attribute_names, len(data.services), data.users.has_context) == (("rt",), 3, False)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (FILES | {"tpMatrix.txt": b"1 2\n3 4\n"}, "rtMatrix.txt is 2 x 3 and tpMatrix.txt is 2 x 2"),
        (
            FILES | {"tpMatrix.txt": b"1 2 3\n\n3 4\n"},
            "tpMatrix.txt, row 3: 2 values, but the first row has 3",
        ),
        (FILES | {"rtMatrix.txt": b"1 2 3\n1 fast 3\n"}, "rtMatrix.txt, row 2: .*fast"),
        (FILES | {"rtMatrix.txt": b"\r\n"}, "rtMatrix.txt is empty"),
        (FILES | {"rtMatrix.txt": b"-1 -1 -1\n0 0 0"}, "column 'rt': no row has a measured value"),
        ({"rtMatrix.txt": b"-1"}, "no cell of the matrices"),
        ({"notes.txt": b""}, "holds no rtMatrix.txt"),
        ({"a/rtMatrix.txt": b"1", "b/rtMatrix.txt": b"2"}, r"several data sets \(a, b\)"),
    ],
)
def test_mistakes_name_their_place(read_zip, files, message):
    with pytest.raises(InputError, match=message):
        read_zip(zipped(files))


def test_a_member_over_the_limit_is_refused(read_zip, monkeypatch):
    monkeypatch.setattr(wsdream, "MAX_MEMBER_BYTES", 1 << 20)
    with pytest.raises(InputError, match=r"rtMatrix\.txt is over 1 MiB"):
        read_zip(zipped({"rtMatrix.txt": b"1 " * (1 << 20)}))
    monkeypatch.setattr(wsdream, "MAX_SIDE", 2)
    for matrix in (b"1 2 3", b"1\n2\n3"):
        with pytest.raises(InputError, match="over 2 rows or columns"):
            read_zip(zipped({"rtMatrix.txt": matrix}))


@given(st.integers(0, len(zipped(FILES)) - 1), st.integers(1, 255))
def test_a_damaged_zip_is_refused_or_gives_true_values(tmp_path_factory, at, flip):
    content, path = bytearray(zipped(FILES)), tmp_path_factory.mktemp("zip") / "set.zip"
    content[at] ^= flip
    path.write_bytes(content)
    try:
        values = read(path).values
    except InputError as error:
        assert "set.zip" in str(error)
    else:
        assert np.isin(values[~np.isnan(values)], VALUES).all()


class ChoosyHandler(SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.headers["User-Agent"].startswith("jqsp-jax/"):
            super().do_GET()
        else:
            self.send_error(403)


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves the folder `served` on loopback, and yields its address."""
    pytest.importorskip("pooch")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "served").mkdir()
    with HTTPServer(("127.0.0.1", 0), partial(ChoosyHandler, directory=tmp_path / "served")) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{http.server_port}"
        http.shutdown()


def test_download_fetches_once_and_mends_a_damaged_copy(jqsp, server, tmp_path):
    served, target = tmp_path / "served/set.zip", tmp_path / "new/wsdream_dataset1.zip"
    command = "download", "wsdream", target.parent, "--url", f"{server}/set.zip"
    served.write_bytes(zipped(FILES, "inner/"))
    assert jqsp(*command).stdout == f"{target}\n"
    target.write_bytes(target.read_bytes()[:100])
    jqsp(*command)
    served.unlink()
    assert "already here" in jqsp(*command).stderr
    assert_whole(read(target))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "404"),
        (b"<html>Sign in</html>", "not a zip"),
        (zipped(FILES)[:300], "not a zip"),
    ],
    ids=["missing", "a page", "cut short"],
)
def test_a_failed_download_leaves_nothing(jqsp, server, tmp_path, content, message):
    if content:
        (tmp_path / "served/set.zip").write_bytes(content)
    assert (
        message in jqsp("download", "wsdream", tmp_path / "new", "--url", f"{server}/set.zip", code=2).stderr
    )
    assert not list((tmp_path / "new").iterdir())


def test_a_whole_zip_is_kept_even_if_it_is_not_the_data_set(jqsp, server, tmp_path):
    served, target = tmp_path / "served/set.zip", tmp_path / "new/wsdream_dataset1.zip"
    content = zipped({"rtMatrix.txt": b"1"})
    for sent in content, zipped(FILES):
        served.write_bytes(sent)
        result = jqsp("download", "wsdream", target.parent, "--url", f"{server}/set.zip", code=2)
        assert "four files" in result.stderr
        assert target.read_bytes() == content


@pytest.mark.real_data
@pytest.mark.parametrize("layout", ["original", "original/older"])
def test_the_published_archive_downloads_fits_and_benchmarks(real_data, jqsp, server, tmp_path, layout):
    folder = real_data / "wsdream"
    sample = pd.read_csv(folder / "train.csv.gz")
    files = {name: (folder / layout / name).read_bytes() for name in ("userlist.txt", "wslist.txt")}
    for attribute in "rt", "tp":
        matrix, text = np.full((339, 5825), -1.0), BytesIO()
        matrix[sample.user, sample.service] = sample[attribute].fillna(-1)
        np.savetxt(text, matrix, "%.10g", "\t")
        files[f"{attribute}Matrix.txt"] = text.getvalue()
    (tmp_path / "served/set.zip").write_bytes(zipped(files, "dataset1/", zipfile.ZIP_STORED))
    archive = jqsp("download", "wsdream", tmp_path, "--url", f"{server}/set.zip").stdout.strip()

    jqsp("fit", archive, "--attributes", "rt", "--effort", "quick", "-o", tmp_path / "m.jqsp")
    model = jq.load(tmp_path / "m.jqsp")
    assert set(model.data.services.role("provider")[4700:4703]) == {"bktaxtranscripts.com"}
    if layout == "original":
        mended = read(folder / "train.csv.gz", services=folder / "wslist.txt").services
        # The mended copy has lost the accents in a few names of autonomous systems.
        ours, theirs = (nodes.context.drop(columns="[AS]") for nodes in (model.data.services, mended))
        pd.testing.assert_frame_equal(ours, theirs)
    assert jq.evaluate(model, folder / "test-rt.csv.gz", weight="weight").mae["rt"] < 0.345

    test = "--test", folder / "test-rt.csv.gz", "--weight", "weight"
    jqsp("benchmark", archive, "-o", tmp_path / "out", "--models", "pmf", "--runs", 1, *test)
    assert pd.read_csv(tmp_path / "out/summary.csv").mae.item() == pytest.approx(0.5696, rel=0.01)


@pytest.mark.real_data
def test_the_real_block_matches_its_matrices(real_data):
    data, rt = read(real_data / "wsdream/block"), np.loadtxt(real_data / "wsdream/block/rtMatrix.txt")
    np.testing.assert_array_equal(
        data.lookup(*np.indices(rt.shape))[..., 0], np.where((rt > 0) & (rt < 20), rt, np.nan)
    )


@pytest.mark.real_data
def test_the_real_sample_and_its_context(real_data):
    folder = real_data / "wsdream"
    data = read(folder / "train.csv.gz", users=folder / "userlist.txt", services=folder / "wslist.txt")
    assert (len(data), len(data.users), len(data.services)) == (172_413, 339, 5825)
    assert (~np.isnan(data.values)).sum(axis=0).tolist() == [98_699, 78_955]
    lines = (folder / "wslist.txt").read_text("utf-8").splitlines()[2:]
    addresses = [line.split("\t")[1].strip().partition("&PHPSESSID=")[0] for line in lines if line]
    assert data.services.role("address").tolist() == addresses
    assert data.users.position()[1].tolist() == [38.0464, -122.23]
