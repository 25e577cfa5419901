"""MovieLens 100K and 1M, in the folders that GroupLens ships. The films are the services."""

from csv import QUOTE_NONE
from dataclasses import replace
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd

from jqsp_jax.core.attributes import Attribute
from jqsp_jax.core.fields import Field, FieldKind
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.nodes import Nodes
from jqsp_jax.core.pair_keys import pair_keys
from jqsp_jax.errors import InputError
from jqsp_jax.files import PathLike
from jqsp_jax.ingest.fields import read_field
from jqsp_jax.ingest.ids import read_ids
from jqsp_jax.io.formats import read_table
from jqsp_jax.io.table import Table
from jqsp_jax.readers import Readers

_RATINGS = ["user_id", "movie_id", "rating", "timestamp"]
_AGE_EDGES = [18, 25, 35, 45, 50, 56]
_AGE_BANDS = np.array(["under 18", "18-24", "25-34", "35-44", "45-49", "50-55", "56+"])
_KINDS: dict[str, FieldKind] = {
    "gender": "category",
    "age": "category",
    "occupation": "category",
    "genres": "set",
    "title": "text",
}


def is_movielens(path: PathLike) -> bool:
    """Whether a folder holds one of the files of MovieLens 100K or 1M."""
    return any((Path(path) / name).is_file() for name in ("u.data", "ratings.dat", "movies.dat"))


def read_movielens(path: PathLike) -> Measurements:
    """The ratings; users' gender, age band and occupation; films' genres, and titles without the year.

    1M's ratings may also be a `ratings.csv` or `ratings.csv.gz` with the header `user_id,movie_id,rating`.
    """
    folder = Path(path)
    ratings, people, films = _read_100k(folder) if (folder / "u.data").is_file() else _read_1m(folder)
    for table in (ratings, people, films):
        if not len(table):
            raise InputError(f"{table.name} is empty; fetch it again")

    age = people.numbers("age")
    bands = pd.Series(_AGE_BANDS[np.digitize(age, _AGE_EDGES)]).mask(np.isnan(age))
    users = _nodes(
        people, "user", gender=people.text("gender"), age=bands, occupation=people.text("occupation")
    )
    titles = films.text("title").str.replace(r"\s*\(\d{4}\)", "", regex=True)
    movies = _nodes(films, "movie", genres=films.text("genres"), title=titles)

    user = _rows(ratings, "user_id", users, people)
    movie = _rows(ratings, "movie_id", movies, films)
    values = ratings.numbers("rating")
    if (bad := ~np.isfinite(values) | (values < 0)).any():
        raise InputError(
            f"{ratings.where(int(bad.argmax()), 'rating')}: a rating must be a number, 0 or more"
        )
    keys = pair_keys(user, movie)
    if (repeated := pd.Index(keys).duplicated()).any():
        raise InputError(
            f"{ratings.where(int(repeated.argmax()))}: this user rated this film before; keep one row"
        )
    order = keys.argsort()
    return Measurements(
        users,
        movies,
        (Attribute("rating", "rating"),),
        user[order],
        movie[order],
        values[order, None],
        readers=ratings.readers & people.readers & films.readers,
    )


def _read_100k(folder: Path) -> tuple[Table, Table, Table]:
    listed = _read_lines(folder / "u.genre", "|", ["genre", "position"])
    genres = list(listed.text("genre").iloc[listed.numbers("position").argsort()])
    films = _read_lines(folder / "u.item", "|", ["movie", "title", "released", "on video", "url", *genres])
    flags = np.column_stack([films.numbers(genre) == 1 for genre in genres])
    frame = films.frame.assign(genres=["|".join(np.array(genres)[row]) for row in flags])
    return (
        _read_lines(folder / "u.data", "\t", _RATINGS),
        _read_lines(folder / "u.user", "|", ["user", "age", "gender", "occupation", "zip"]),
        replace(films, frame=frame),
    )


def _read_1m(folder: Path) -> tuple[Table, Table, Table]:
    original = folder / "ratings.dat"
    tables = sorted([*folder.glob("ratings.csv"), *folder.glob("ratings.csv.gz")])
    return (
        read_table(tables[0]) if tables and not original.exists() else _read_lines(original, "::", _RATINGS),
        _read_lines(folder / "users.dat", "::", ["user", "gender", "age", "occupation", "zip"]),
        _read_lines(folder / "movies.dat", "::", ["movie", "title", "genres"]),
    )


def _read_lines(path: Path, separator: str, columns: list[str]) -> Table:
    """A Latin-1 file with no header and no quoting."""
    try:
        lines = pd.Series(path.read_text("latin-1").split("\n"), dtype="str")
    except OSError as error:
        raise InputError(
            f"cannot read {path}: {error.strerror}; give a whole MovieLens 100K or 1M folder"
        ) from error
    lines = lines.set_axis(lines.index + 1)[lambda lines: lines.str.strip() != ""]
    lines = lines.str.replace(separator, "\t", regex=False)
    if (ragged := lines.str.count("\t") != len(columns) - 1).any():
        raise InputError(
            f"{path}, row {ragged.idxmax()}: expected {len(columns)} fields separated by {separator!r}"
        )
    text = StringIO("\n".join(lines.tolist()))
    cells = pd.read_csv(text, sep="\t", names=columns, dtype=str, keep_default_na=False, quoting=QUOTE_NONE)
    return Table(str(path), cells, lines.index, readers=Readers.of(path))


def _nodes(table: Table, id_column: str, **context: pd.Series) -> Nodes:
    codes, ids = read_ids(table, id_column)
    if (repeated := pd.Index(codes).duplicated()).any():
        raise InputError(
            f"{table.where(int(repeated.argmax()), id_column)}: this id is repeated; keep one row"
        )
    fields = tuple(Field(name, _KINDS[name]) for name in context)
    described = Table(table.name, pd.DataFrame(context), table.row_numbers)
    cells = {field.name: read_field(described, field.name, field.kind).array for field in fields}
    return Nodes(pd.DataFrame(cells, index=ids[codes]), fields).in_order()


def _rows(ratings: Table, column: str, nodes: Nodes, listed_in: Table) -> np.ndarray:
    codes, ids = read_ids(ratings, column)
    rows: np.ndarray = nodes.rows(ids)[codes]
    if (rows < 0).any():
        row = int(rows.argmin())
        raise InputError(
            f"{ratings.where(row, column)}: {ids[codes[row]]!r} is not in {listed_in.name}; add it there"
        )
    return rows
