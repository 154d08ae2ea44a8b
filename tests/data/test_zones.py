"""Dates keep their local clock, and new rows are taken in the zone of training."""

import datetime
import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tenfold
from tenfold.data.convert import match_table, narrow_table, to_frame, to_table
from tenfold.data.describe import describe_columns
from tenfold.data.read.guesses import as_trained
from tenfold.data.read.settings import Habits
from tenfold.data.table import Table
from tenfold.data.zones import Zone, as_moments
from tenfold.errors import InputError, ModelFileError
from tenfold.findings import collecting

WINTER, SUMMER, NEW_YORK = "2024-01-15T10:00+01:00", "2024-07-15T10:00+02:00", "2024-07-15T10:00-04:00"
NAIVE, IN_UTC = "2024-07-15T10:00", "2024-07-15T10:00Z"


def read(*cells):
    return tenfold.read_table(io.StringIO("t,x\n" + "".join(f"{cell},1\n" for cell in cells)))[["t"]]


def as_text(*cells):
    return pd.DataFrame({"t": cells})


def as_objects(*cells):
    return pd.DataFrame(
        {"t": pd.Series([datetime.datetime.fromisoformat(cell) for cell in cells], dtype=object)}
    )


def in_berlin(*cells, zone="Europe/Berlin"):
    return pd.DataFrame({"t": pd.to_datetime(list(cells), utc=True).tz_convert(zone)})


def hours(days):
    return [text[11:16] for text in np.datetime_as_string(as_moments(days))]


TRAINING = {
    "naive": lambda: read(NAIVE),
    "named": lambda: in_berlin(WINTER),
    "utc": lambda: read(IN_UTC),
    "winter": lambda: read(WINTER),
    "year": lambda: read(WINTER, SUMMER),
    "london": lambda: read("2024-01-15T10:00+00:00", "2024-07-15T10:00+01:00"),
}


def schema_of(training):
    return to_table(TRAINING[training]()).schema


@pytest.mark.parametrize("given", [read, as_text, as_objects])
@pytest.mark.parametrize(
    ("training", "cell", "local", "instant", "finding"),
    [
        ("naive", NAIVE, "10:00", "10:00", None),
        ("naive", SUMMER, "10:00", "10:00", "time_zone"),
        ("named", SUMMER, "10:00", "08:00", None),
        ("named", NAIVE, "10:00", "08:00", "time_zone"),
        ("named", IN_UTC, "12:00", "10:00", "time_zone"),
        ("named", NEW_YORK, "16:00", "14:00", "time_zone"),
        ("named", "2024-03-31T02:30", "02:30", "01:30", "time_zone"),  # skipped
        ("named", "2024-03-31T03:30", "03:30", "01:30", "time_zone"),
        ("named", "2024-10-27T02:30", "02:30", "00:30", "time_zone"),  # repeated
        ("named", "2024-10-27T03:30", "03:30", "02:30", "time_zone"),
        ("utc", SUMMER, "08:00", "08:00", "time_zone"),
        ("winter", SUMMER, "10:00", "08:00", "time_zone"),
        ("winter", NAIVE, "10:00", "09:00", "time_zone"),
        ("winter", IN_UTC, "11:00", "10:00", "utc_times"),
        ("year", SUMMER, "10:00", "08:00", None),
        ("year", "2024-07-15T10:00+05:30", "10:00", "04:30", "time_zone"),
        ("year", NAIVE, "10:00", "09:00", "time_zone"),
        ("london", IN_UTC, "10:00", "10:00", None),
    ],
)
def test_a_new_time_is_taken_in_the_training_zone_alone_and_in_a_batch(
    given, training, cell, local, instant, finding
):
    schema, row = schema_of(training), given(cell)
    with collecting() as findings:
        alone = match_table(row, schema, "it")
    assert hours(alone.local(0)) + hours(alone.values[:, 0]) == [local, instant]
    assert [(each.kind, each.quiet) for each in findings] == [(finding, finding == "time_zone")] * bool(
        finding
    )
    with collecting():
        batch = match_table(given(NEW_YORK, cell, NAIVE, WINTER), schema, "it")
    assert (batch.local(0)[1], batch.values[1, 0]) == (alone.local(0)[0], alone.values[0, 0])


@pytest.mark.parametrize("given", [read, as_text, as_objects])
def test_utc_is_refused_where_the_training_offsets_cannot_tell_its_local_time(given):
    with pytest.raises(InputError, match=r"\(\+01:00, \+02:00\), but row 2 is in UTC"):
        match_table(given(WINTER, IN_UTC), schema_of("year"), "it")


def test_a_schema_of_format_1_takes_every_time_in_utc():
    schema = replace(schema_of("naive"), zones={})
    with collecting() as findings:
        table = match_table(read(SUMMER, NAIVE, IN_UTC), schema, "it")
    assert (hours(table.values[:, 0]), findings) == (["08:00", "10:00", "10:00"], [])


def test_the_reader_gives_one_offset_a_dtype_and_several_their_own_cells():
    assert read(WINTER, "NA")["t"].dt.hour.tolist()[0] == 10
    cells = read(WINTER, "NA", NEW_YORK, "15 Jul 2024 10:00 +0530", NAIVE)["t"]
    assert cells.isna().tolist() == [False, True, False, False, False]
    written = [cell.isoformat(timespec="minutes") for cell in cells.dropna()]
    assert written == [WINTER, NEW_YORK, "2024-07-15T10:00+05:30", NAIVE]
    shown = describe_columns(read(WINTER, SUMMER)).loc["t"]
    assert shown.tolist() == ["date", 0, "2024-01-15T10:00 to 2024-07-15T10:00 (+01:00, +02:00)"]


@pytest.mark.parametrize("given", [read, as_text, as_objects])
@pytest.mark.parametrize("training", ["naive", "named", "year"])
def test_a_placeholder_with_a_zone_is_a_gap(given, training):
    with collecting():
        frame = given("9999-12-31T23:59-04:00", "0001-01-01T00:00+01:00", WINTER)
        table = match_table(frame, schema_of(training), "it")
    assert np.isnan(table.local(0)).tolist() == [True, True, False]


@pytest.mark.parametrize("source", ["dateutil", "objects", "arrow", "arrow dtype", "polars", "parquet"])
def test_a_named_zone_is_found_in_every_kind_of_frame(source, tmp_path):
    frame = in_berlin(WINTER, SUMMER, None)
    if source == "dateutil":
        frame = in_berlin(WINTER, SUMMER, None, zone="dateutil/Europe/Berlin")
    elif source == "objects":
        frame = frame.astype(object)
    elif source == "arrow":
        frame = pa.Table.from_pandas(frame)
    elif source == "arrow dtype":
        frame = pa.Table.from_pandas(frame).to_pandas(types_mapper=pd.ArrowDtype)
    elif source == "polars":
        frame = pytest.importorskip("polars").from_pandas(frame)
    else:
        frame.to_parquet(tmp_path / "t.parquet")
        frame = tenfold.read_table(tmp_path / "t.parquet")
    table = to_table(frame)
    assert table.schema.zones == {"t": Zone("Europe/Berlin")}
    assert hours(table.local(0)) == ["10:00", "10:00", ""]


def test_every_operation_on_a_table_keeps_the_offsets():
    frame = read(WINTER, SUMMER, NEW_YORK).assign(g=pd.Categorical(list("aab"), list("abc")), x=[1.0, -9, 3])
    table = to_table(frame)
    same = [
        table.select([0, 2]),
        table.compact(),
        table.with_column("z", "number", np.zeros(3)),
        table.select([1]).beside(table.select([0])).select([1]),
        table.borrowing(2, table.take([2, 0, 1])),
        narrow_table(frame, lambda names: ["t"]),
        to_table(frame.to_numpy()),
        as_trained(frame, table.schema, Habits(gaps=("-9",)), "it"),
        to_table(to_frame(table)),
    ]
    for each in same:
        assert_array_equal(each.local(0), table.local(0))
    turned = table.take([2, 0, 1])
    assert hours(turned.local(0)) == hours(table.borrowing(0, turned).local(0)) == ["10:00"] * 3


@pytest.mark.parametrize("training", TRAINING)
def test_a_table_converts_to_a_frame_and_back(training):
    table = to_table(TRAINING[training]())
    again = to_table(to_frame(table))
    assert again.schema.zones == table.schema.zones
    assert_array_equal([again.values[:, 0], again.local(0)], [table.values[:, 0], table.local(0)])


def test_times_that_run_to_the_year_9999_in_one_zone_are_read():
    with collecting():
        table = to_table(read("9999-12-31T23:59-04:00", NEW_YORK))
    assert hours(table.local(0)) == ["", "10:00"]


def test_a_table_in_another_zone_or_without_offsets_gets_the_training_clock():
    table = match_table(to_table(read(IN_UTC)), schema_of("named"), "it")
    assert hours(table.local(0)) == hours(Table(table.values, table.schema).local(0)) == ["12:00"]


def test_the_local_clock_is_exactly_that_of_the_same_times_without_a_zone():
    times = pd.Series(pd.date_range("1960", "2050", freq="97h", tz="America/St_Johns"))
    table = to_table(pd.DataFrame({"zoned": times, "naive": times.dt.tz_localize(None)}))
    assert_allclose(table.local(0), table.local(1), rtol=0, atol=0)


def test_a_zone_in_a_model_file_is_a_name_that_this_computer_knows():
    with pytest.raises(ModelFileError, match="name of a time zone"):
        Zone("../Berlin").check()
    schema = replace(schema_of("named"), zones={"t": Zone("Europe/Atlantis")})
    with pytest.raises(InputError, match="does not know the time zone"):
        match_table(read(NAIVE), schema, "it")
