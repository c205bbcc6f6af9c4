import os
import re
import sqlite3
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import weald

TABLE = 'my "table"'


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def declared(table):
    kinds = {"b": "BOOLEAN", "i": "BIGINT", "f": "DOUBLE PRECISION", "M": "TIMESTAMP", "O": "TEXT"}
    for name, column in table.items():
        column = column.cat.categories if column.dtype == "category" else column
        yield f"{quoted(name)} {kinds[column.dtype.kind]}{'TZ' * bool(getattr(column.dtype, 'tz', None))}"


def rows_of(table):
    return [tuple(row.values()) for row in pa.table(table).to_pylist()]


def in_duckdb(table, query):
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.register("given", table)
        connection.execute(f"SET TimeZone = 'Asia/Tokyo'; CREATE TABLE {quoted(TABLE)} AS FROM given")
        return connection.execute(query).df()


def in_sqlite(table, query):
    as_text = {name: table[name].map(str, "ignore") for name in table if table[name].dtype.kind == "M"}
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"CREATE TABLE {quoted(TABLE)} ({', '.join(map(quoted, table))})")
        marks = ", ".join("?" * table.shape[1])
        connection.executemany(
            f"INSERT INTO {quoted(TABLE)} VALUES ({marks})", rows_of(table.assign(**as_text))
        )
        return fetched(connection.execute(query))


def in_postgres(table, query):
    import psycopg

    with psycopg.connect(os.environ["WEALD_TEST_POSTGRES"]) as connection:
        connection.execute("SET TimeZone = 'Asia/Tokyo'")
        connection.execute(f"CREATE TEMPORARY TABLE {quoted(TABLE)} ({', '.join(declared(table))})")
        with connection.cursor().copy(f"COPY {quoted(TABLE)} FROM STDIN") as copy:
            for row in rows_of(table):
                copy.write_row(row)
        return fetched(connection.execute(query))


def fetched(cursor):
    return pd.DataFrame(cursor.fetchall(), columns=[column[0] for column in cursor.description])


@pytest.fixture(params=["duckdb", "sqlite", "postgres"])
def scored(request):
    """Runs a model's query on a table, in each real engine."""
    if request.param == "postgres" and "WEALD_TEST_POSTGRES" not in os.environ:
        pytest.skip("Source .ci/postgres to start a server.")
    run = {"duckdb": in_duckdb, "sqlite": in_sqlite, "postgres": in_postgres}[request.param]
    return lambda model, table, **options: run(
        table, weald.export.to_sql(model, TABLE, request.param, **options)
    )


def test_a_database_predicts_as_the_model_does(model, new_rows, scored):
    expected = model.predict(new_rows).reshape(len(new_rows), -1)
    has_shares = isinstance(getattr(model, "classes_", None), np.ndarray)
    result = scored(model, new_rows, probabilities=has_shares)
    if has_shares:
        np.testing.assert_allclose(result.iloc[:, :-1], model.predict_proba(new_rows), rtol=1e-9, atol=1e-15)
    if hasattr(model, "classes_"):
        np.testing.assert_array_equal(result.iloc[:, -expected.shape[1] :].astype(expected.dtype), expected)
    else:
        np.testing.assert_allclose(result, expected, rtol=1e-9)


def memorising(table):
    return weald.DecisionTreeRegressor().fit(table, np.arange(len(table), dtype=float))


@pytest.mark.parametrize(
    ("trained", "stored"),
    [
        ([1.0, 2.5, np.nan, -30.0], [" 1", "2.5", "", "-3e1", "N/A", None]),
        (["$0", "$2", "$-3", None], [" $-   ", "$2", "\\N", "-nan"]),
        (["1,5", "2,25", "10"], ["1,5", "2,25", "10"]),
        ([True, False, None], ["yes", "FALSE", " 1 ", "?"]),
        (["007", "010", "x"], [7, 10, 11]),
        (["007", "010", "x"], ["7", "010", "\tx\u00a0"]),
        (pd.Categorical([1, 2, 3]), [1.0, 2.0, 3.5, np.nan]),
        (["true", "false", "maybe"], [True, False]),
        ([f"level {n}" for n in range(300)], [f"level {n}" for n in range(310)]),
        ([2**60, 2**60 + 1, 2**60 + 2], [2**60 + 1, 2**60 + 2, 5]),
        ([-(2**62) - 1, -(2**62), 2**62, 2**62 + 1], [-(2**62) - 1, -(2**62), 2**62, 2**62 + 1]),
        (
            ["25/04/2021", "01/02/2019", None],
            ["2021-04-25", "2019-02-01T00:00:00", "2020-03-14 13:00+02:00", ""],
        ),
        (
            pd.date_range("2021-06-01", periods=9, freq="h", tz="Europe/Oslo"),
            ["2021-06-01 03:00", "2021-06-01 03:00Z"],
        ),
    ],
)
def test_a_column_may_be_stored_otherwise_than_in_training(trained, stored, scored):
    model, table = memorising(pd.DataFrame({"x": trained})), pd.DataFrame({"x": stored})
    assert scored(model, table)["prediction"].tolist() == model.predict(table).tolist()


@pytest.mark.parametrize(
    ("trained", "stored"),
    [
        ([1, 2], "12 kg"),
        (["1,5", "2,5"], "1.234"),
        ([True, False], "maybe"),
        (["25/04/2021", "1/2/2019"], "03/04/2021"),
    ],
)
def test_a_value_that_could_be_misread_stops_the_query(trained, stored, scored):
    with pytest.raises(Exception, match=f"weald: column '+x'+ must hold.*{stored}"):
        scored(memorising(pd.DataFrame({"x": trained})), pd.DataFrame({"x": [stored]}))


def test_a_tree_hundreds_deep_runs_and_keeps_columns(scored):
    X = np.arange(300.0)[:, None]
    model = weald.DecisionTreeClassifier().fit(X, np.arange(300) % 2)
    assert model.get_depth() > 100
    result = scored(model, pd.DataFrame({"x0": X[:, 0], "prediction": range(300)}), keep="prediction")
    assert list(result) == ["prediction", "predicted_prediction"]
    assert (result["predicted_prediction"] == result["prediction"] % 2).all()


def test_an_absent_column_is_an_error_and_not_a_text(scored):
    with pytest.raises(Exception, match="colour"):
        scored(memorising(pd.DataFrame({"colour": ["a", "b"]})), pd.DataFrame({"color": ["a"]}))


def test_a_model_too_large_is_refused_with_settings_that_fit():
    table = weald.sample_table(6000)
    forest = weald.RandomForestRegressor(60, min_samples_leaf=1, random_state=0)
    with pytest.raises(weald.InputError, match=r"too large for SQLite.* [\d,]+ splits") as refusal:
        weald.export.to_sql(forest.fit(table, "price"), "t", "sqlite")
    for advice in str(refusal.value).split(", or with "):
        forest.set_params(**{name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", advice)})
        assert weald.export.to_sql(forest.fit(table, "price"), "t", "sqlite").startswith("SELECT")


def test_what_sql_cannot_hold_is_refused():
    for table, why in [
        ({"a": [1, 2], "A": [2, 1]}, "cannot tell the columns 'a' and 'A' apart"),
        ({"a": ["x\0y", "z"]}, "null character"),
        ({"a": np.array([2**63, 2**63 + 1], np.uint64)}, "BIGINT"),
    ]:
        with pytest.raises(weald.InputError, match=why):
            weald.export.to_sql(memorising(pd.DataFrame(table)), "t")
    model = memorising(pd.DataFrame({"a": [1, 2]}))
    with pytest.raises(weald.InputError, match="Did you mean 'sqlite'"):
        weald.export.to_sql(model, "t", "sqllite")
    with pytest.raises(weald.InputError, match="this is a network"):
        weald.export.to_sql(replace(model.model_, core=SimpleNamespace(kind="network")), "t")


def test_units_words_clocks_and_other_forms_are_read_as_in_a_batch(scored, written):
    model, later = written
    np.testing.assert_allclose(scored(model, later).iloc[:, -1], model.predict(later), rtol=1e-9)


@pytest.mark.parametrize(("name", "value"), [("power", "55 kW"), ("sydney", "2039-06-14T09:00:00Z")])
def test_another_unit_or_zone_stops_the_query(scored, written, name, value):
    model, later = written
    with pytest.raises(Exception, match=f"'{name}'+ must hold"):
        scored(model, later[:2].assign(**{name: value}))
