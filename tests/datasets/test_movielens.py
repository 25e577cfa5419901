import gzip

import numpy as np
import pandas as pd
import pytest

from jqsp_jax.datasets.movielens import is_movielens, read_movielens
from jqsp_jax.errors import InputError
from jqsp_jax.reading import read

SMALL = {
    "u.data": "10\t7\t4\t1\n2\t7\t1\t1\n2\t3\t5\t1\n",
    "u.user": "10|17|F|10|00001\n2|56|M|3|00002\n",
    "u.genre": "Calm|0\nLoud|1\n\n",
    "u.item": '3|Café: "Two" (1990)|||u|1|1\n7|NA Road (2001)|||u|0|1\n9|Unrated (1950)|||u|1|0\n',
}
LARGE = {
    "ratings.dat": "10::7::4::1\r\n2::7::1::1\r\n2::3::5::1\r\n",
    "users.dat": "10::F::1::10::00001\n2::M::56::3::00002\n",
    "movies.dat": '3::Café: "Two" (1990)::Calm|Loud\n7::NA Road (2001)::Loud\n9::Unrated (1950)::Calm\n',
}
CSV = {**LARGE, "ratings.dat": None, "ratings.csv.gz": "user_id,movie_id,rating\n2,3,5\n2,7,1\n10,7,4\n"}


def write(folder, files):
    for name, text in files.items():
        if text is not None:
            content = text.encode("latin-1")
            (folder / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return folder


@pytest.mark.parametrize("files", [SMALL, LARGE, CSV], ids=["100k", "1m", "csv"])
def test_every_layout_reads_alike(tmp_path, files):
    assert not is_movielens(tmp_path)
    data = read(write(tmp_path, files))
    assert data.frame().to_numpy().tolist() == [["2", "3", 5], ["2", "7", 1], ["10", "7", 4]]
    assert data.attributes[0].kind == "rating"
    categories = pd.DataFrame(data.users.categories()).to_dict("list")
    assert categories == {"gender": ["M", "F"], "age": ["56+", "under 18"], "occupation": ["3", "10"]}
    assert list(data.services.texts()["title"]) == ['Café: "Two"', "NA Road", "Unrated"]
    assert list(data.services.sets()["genres"]) == ["Calm|Loud", "Loud", "Calm"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ratings.dat": "2::3::5::1\n\n2::7\n"}, r"ratings.dat, row 3: expected 4 fields"),
        ({"ratings.dat": "2::3::good::1\n"}, r"row 1, column 'rating'"),
        ({"ratings.dat": "2::3::inf::1\n"}, r"row 1, column 'rating': a rating must be"),
        (
            {"ratings.dat": "2::3::5::1\n2::8::5::1\n"},
            r"row 2, column 'movie_id': '8' is not in .*movies.dat",
        ),
        ({"ratings.dat": "2::3::5::1\n2::3::4::1\n"}, r"row 2: this user rated this film before"),
        ({"ratings.dat": ""}, r"ratings.dat is empty"),
        (
            {"users.dat": LARGE["users.dat"] + "2::F::1::1::1\n"},
            r"users.dat, row 3, column 'user': .* repeated",
        ),
        ({"users.dat": None}, r"cannot read .*users.dat"),
    ],
)
def test_mistakes_are_named(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        read_movielens(write(tmp_path, LARGE | change))


@pytest.mark.real_data
def test_the_published_counts(real_data):
    small, large = (read_movielens(real_data / "movielens" / name) for name in ("ml-100k", "ml-1m"))
    assert (len(small), len(small.users), len(small.services)) == (100_000, 943, 1682)
    assert (len(large.users), len(large.services), len(np.unique(large.service))) == (6040, 3883, 3706)
    assert np.bincount(large.values[:, 0].astype(int)).tolist() == [
        0,
        56_174,
        107_557,
        261_197,
        348_971,
        226_310,
    ]
    assert [column.nunique() for column in large.users.categories().values()] == [2, 7, 21]
