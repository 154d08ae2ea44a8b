"""Parquet and its folders, Feather, JSON Lines, Stata, SPSS, SAS, and packed files."""

import datetime
import io
import json
import struct
import subprocess
import sys
import uuid
from contextlib import suppress
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tenfold
from table_files import PACKINGS, WRITERS, by_path, zipped
from tenfold import InputError
from tenfold.data.read import json_lines, limits, packages, parquet
from tenfold.data.read.settings import Request
from tenfold.data.read.stages import read_batches, read_frame
from tenfold.data.table import Schema

PACKAGES = ("dta", "sav", "zsav", "por", "xpt")
SMALL = pd.DataFrame({"A": np.arange(30) / 4, "B": ["x", "yy", "zed"] * 10, "C": np.arange(30) % 3 + 1.0})


def parquet_bytes(columns, **options):
    pq.write_table(pa.table(columns), stream := io.BytesIO(), **options)
    return stream.getvalue()


def random_table(rng, kind):
    n = int(rng.integers(8, 60))
    start = np.datetime64("1950-01-01", "s")
    words = ["red", "dark blue", "a,b", 'say "hi"'] + ["Köln", "東京"] * (kind != "por")
    columns = {
        "WHOLE": rng.integers(-(10**6), 10**6, n),
        "REAL": rng.integers(-(10**6), 10**6, n) / 64,
        "WORD": rng.choice(words, n),
        "DAY": start + rng.integers(0, 40_000, n) * 86_400,
        "TIME": start + rng.integers(0, 3 * 10**9, n),
    }
    if kind not in PACKAGES:  # which have no booleans
        columns["FLAG"] = rng.random(n) < 0.5
    if kind in ("parquet", "folder", "feather", "arrows"):
        columns["SPAN"] = rng.integers(-(10**6), 10**6, n).astype("timedelta64[s]")
    frame = pd.DataFrame({name: columns[name] for name in rng.permutation(list(columns)).tolist()})
    for name in ("REAL", "WORD", "DAY", "TIME"):
        frame[name] = frame[name].mask(rng.random(n) < rng.choice([0, 0.2]))
    return frame.astype({"DAY": "datetime64[us]", "TIME": "datetime64[us]"})  # pyreadstat writes seconds as 0


@pytest.mark.parametrize("kind", [*WRITERS, "folder"])
@pytest.mark.parametrize("seed", range(3))
def test_a_random_table_comes_back_with_its_values_and_kinds(read, tmp_path, kind, seed):
    written = random_table(np.random.default_rng([seed, *kind.encode()]), kind)
    if kind == "folder":
        for number, start in enumerate(range(0, len(written), 4)):
            written.iloc[start : start + 4].to_parquet(tmp_path / f"part.{number}.parquet")
        frame = tenfold.read_table(tmp_path)
    else:
        frame = read(WRITERS[kind](written))
    assert list(frame) == list(written)
    for name, column in written.items():
        assert frame[name].dtype.kind.replace("i", "f") == column.dtype.kind.replace("i", "f"), name
        assert frame[name].isna().tolist() == column.isna().tolist(), name
        assert frame[name].dropna().tolist() == column.dropna().tolist(), name


@pytest.mark.parametrize("kind", sorted(set(WRITERS) - {"csv", "xlsx"}))
def test_damage_gives_one_message_and_never_a_crash(read, kind):
    content, rng = WRITERS[kind](SMALL), np.random.default_rng(0)
    tries = 3 if kind in PACKAGES else 40  # each of those starts a process
    for size in np.linspace(len(content) // 2, len(content.rstrip(b"Z\r\n")) - 7, tries, dtype=int):
        if kind != "jsonl" or b"\n" not in content[size - 1 : size + 1]:
            with pytest.raises(InputError, match=r"damaged|cut short"):
                read(content[:size])
    for at in rng.integers(16, len(content) - 4, tries):
        with suppress(InputError):
            read(content[:at] + b"\xff\xff\xff\x7f" + content[at + 4 :])


def test_a_crash_of_pyreadstat_is_a_message(read, tmp_path, monkeypatch):
    (tmp_path / "package_worker.py").write_text("import os; os.abort()")
    monkeypatch.setattr(packages, "__file__", str(tmp_path / "packages.py"))
    with pytest.raises(InputError, match="SPSS file is damaged"):
        read(WRITERS["sav"](SMALL))


def test_a_header_that_claims_too_many_rows_is_refused(read):
    dta, sav = WRITERS["dta"](SMALL), WRITERS["sav"](SMALL)
    with pytest.raises(InputError, match="damaged"):
        read(dta.replace(b"<N>" + struct.pack("<i", 30), b"<N>" + struct.pack("<i", 2**31 - 1)))
    with pytest.raises(InputError, match="damaged"):
        read(sav[:80] + struct.pack("<i", 10**6) + sav[84:])


@pytest.mark.parametrize("kind", [*PACKINGS, "zsav", "feather", "parquet"])
def test_a_file_that_unpacks_past_the_limit_is_refused(read, monkeypatch, kind):
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED", 10**6)
    monkeypatch.setattr(limits, "MAX_PACKING", 20)
    frame = pd.DataFrame({"a": ["x" * 200] * 20_000})
    plain = {"use_dictionary": False, "compression": "zstd"}
    content = frame.to_parquet(**plain) if kind == "parquet" else WRITERS[kind](frame)
    with pytest.raises(InputError, match="unpacks to over"):
        read(content)


def test_a_zip_gives_its_one_table(read):
    beside = {"data/": "", "__MACOSX/data/._t.csv": "x", ".DS_Store": "x", "README.txt": "Hello"}
    for kind in ("csv", "xlsx", "gz", "parquet", "dta"):
        assert read(zipped({**beside, "data/t": WRITERS[kind](SMALL)})).shape == SMALL.shape
    for entries in (beside, {}):
        with pytest.raises(InputError, match="holds no table"):
            read(zipped(entries))
    with pytest.raises(InputError, match=r'several files: "a.csv" and "b.csv"'):
        read(zipped({"a.csv": "a\n1\n", "b.csv": "a\n2\n"}))


def test_long_ids_with_a_gap_stay_distinct(read):
    ids = [2**60 + 1, None, 2**60 + 2]
    columns = {"a": ids, "b": pa.array([2**64 - 1, 1, None], pa.uint64()), "small": [1, None, 2]}
    frame = read(parquet_bytes({**columns, "c": [each and Decimal(each) for each in ids]}))
    assert list(map(str, frame.dtypes)) == ["Int64", "UInt64", "float64", "Int64"]
    assert frame["a"].dropna().tolist() == frame["c"].dropna().tolist() == [2**60 + 1, 2**60 + 2]


def test_sparks_last_day_and_uuids_are_kept(read):
    last, key = datetime.datetime(9999, 12, 31), uuid.UUID(int=7)
    columns = {"end": [last, None], "key": pa.array([key.bytes, None], pa.uuid())}
    frame = read(parquet_bytes(columns, use_deprecated_int96_timestamps=True, store_schema=False))
    assert frame.iloc[0].tolist() == [last, str(key)]


@pytest.mark.parametrize("kind", ["parquet", "feather"])
def test_periods_from_standard_input_in_a_new_process(kind):
    content = WRITERS[kind](pd.DataFrame({"month": pd.period_range("2015-01", periods=3, freq="M")}))
    code = "import tenfold; print(tenfold.read_table('-')['month'][0])"
    done = subprocess.run([sys.executable, "-c", code], input=content, capture_output=True, check=True)
    assert done.stdout.strip() == b"2015-01"


@pytest.mark.parametrize("kind", ["parquet", "feather"])
def test_a_named_index_is_a_column_and_dasks_is_not(read, kind):
    years = SMALL.set_axis(pd.RangeIndex(2000, 2060, 2, name="year"))
    assert read(WRITERS[kind](years))["year"].tolist() == list(range(2000, 2060, 2))
    for index in (SMALL.index, pd.Index(np.arange(30) ** 2)):
        assert list(read(WRITERS[kind](SMALL.set_axis(index.rename("__null_dask_index__"))))) == list(SMALL)


@pytest.mark.parametrize("compression", ["uncompressed", "lz4", "zstd"])
def test_feather_as_polars_writes_it(read, compression):
    frame = pl.DataFrame(
        {"n": [1, 2], "word": ["a", None], "level": pl.Series(["x", "y"], dtype=pl.Categorical)}
    )
    for write in (frame.write_ipc, frame.write_ipc_stream):
        write(stream := io.BytesIO(), compression=compression)
        assert read(stream.getvalue()).iloc[0].tolist() == [1, "a", "x"]


def test_partitions_of_a_folder_are_columns(tmp_path):
    columns = {"x": [1, 2, 3], "year": [10, 9, 9], "zip": ["01234", "a/b", None]}
    pq.write_to_dataset(pa.table(columns), tmp_path, partition_cols=["year", "zip"])
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / ".part.crc").write_text("x")
    frame = tenfold.read_table(tmp_path)
    assert frame["year"].tolist() == [9, 9, 10]
    assert frame.sort_values("x")["zip"].fillna("").tolist() == ["01234", "a/b", ""]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (parquet_bytes({"b": [1]}), 'only one has "a" and "b"'),
        (parquet_bytes({"a": ["x"]}), "differ in a column's type"),
        (parquet_bytes({"a": [1]})[:-9], 'part "2": This Parquet file is damaged'),
        (b"a\n1\n", '"2" is not one'),
    ],
    ids=["names", "types", "cut", "text"],
)
def test_parts_that_do_not_belong_together_are_refused(tmp_path, second, message):
    with pytest.raises(InputError, match="no Parquet files"):
        tenfold.read_table(tmp_path)
    (tmp_path / "1").write_bytes(parquet_bytes({"a": [1]}))
    (tmp_path / "2").write_bytes(second)
    with pytest.raises(InputError, match=message):
        tenfold.read_table(tmp_path)


def test_any_line_of_json_may_add_a_key_or_a_fraction(read, monkeypatch):
    monkeypatch.setattr(json_lines, "BATCH_BYTES", 1)
    rows = [
        {"n": 1, "code": "12", "at": "2024-01-31T08:00:00+01:00", "home": {"town": "Ulm"}},
        {"n": 1.5, "code": "13", "at": None, "tags": ["a", "b"]},
    ]
    frame = read("\n".join(map(json.dumps, rows)))
    assert frame.iloc[0, :4].tolist() == [1, "12", pd.Timestamp(rows[0]["at"]), "Ulm"]
    assert (frame["at"][0].hour, list(frame)[3:]) == (8, ["home.town", "tags"])


@pytest.mark.parametrize("batch", [1, 1000])
def test_json_that_is_no_table_is_refused(read, monkeypatch, batch):
    monkeypatch.setattr(json_lines, "BATCH_BYTES", batch)
    with pytest.raises(InputError, match=r'"a" change from \w+ to string'):
        read('{"a": 1}\n{"a": "x"}\n')
    with pytest.raises(InputError, match="This is JSON, but not"):
        read(SMALL.to_json())


@pytest.mark.parametrize("kind", ["dta", "sav"])
def test_value_labels_are_ordered_levels(read, kind):
    written = pd.DataFrame(
        {"mood": [3, 1, 2, np.nan, 1], "job": [1, 7, 8, 5, 1], "age": [20, 30, 99, 40, 50]}
    )
    labels = {
        "mood": {1: "low", 2: "middle", 3: "high"},
        "job": {1: "cook", 7: "other", 8: "other"},
        "age": {99: "refused"},
    }
    content = WRITERS[kind](written, variable_value_labels=labels, column_labels={"age": "Age in years"})
    frame = read(content)
    assert frame["mood"].dtype == pd.CategoricalDtype(["low", "middle", "high"], ordered=True)
    assert frame["job"].tolist() == ["cook", "other (7)", "other (8)", "5", "cook"]
    assert frame["age"].tolist() == written["age"].tolist()
    assert all(part in read.warnings for part in ('99 is "refused"', "one label", '"5" had no label'))
    assert frame.attrs["labels"] == {"age": "Age in years"}
    for marker in (99, "refused"):
        assert read(content, gaps=marker)["age"].isna().tolist() == [False, False, True, False, False]
        assert "age" not in read.warnings


def test_declared_missing_values_are_gaps(read):
    labels = {"a": {9: "refused"}}
    sav = WRITERS["sav"](
        pd.DataFrame({"a": [1, 9, 3]}), missing_ranges={"a": [9]}, variable_value_labels=labels
    )
    dta = WRITERS["dta"](pd.DataFrame({"a": [1, "b", 3]}), missing_user_values={"a": ["b"]})
    for content in (sav, dta):
        assert read(content)["a"].fillna(0).tolist() == [1, 0, 3]
        assert not read.warnings


@pytest.mark.parametrize(
    ("kind", "display", "number", "value"),
    [
        ("sav", "TIME8", 108_000.5, pd.Timedelta(hours=30, milliseconds=500)),
        ("xpt", "TIME8.", -1800, pd.Timedelta(minutes=-30)),
        ("xpt", "MONYY7.", 366, pd.Timestamp("1961-01-01")),
        ("dta", "%tdDD/NN/CCYY", -1, pd.Timestamp("1959-12-31")),
        ("dta", "%tm", 661, pd.Timestamp("2015-02-01")),
        ("dta", "%tq", -1, pd.Timestamp("1959-10-01")),
        ("dta", "%tw", 53, pd.Timestamp("1961-01-08")),
        ("dta", "%ty", 2015, 2015),
    ],
)
def test_a_display_format_makes_dates_and_durations(read, kind, display, number, value):
    frame = read(WRITERS[kind](pd.DataFrame({"a": [number, np.nan], "b": 1}), variable_format={"a": display}))
    assert (frame["a"][0], frame["a"].isna()[1]) == (value, True)


def test_an_old_stata_file_is_read(read):
    frame = SMALL.astype({"B": "category"})
    content = by_path(pd.DataFrame.to_stata, frame, version=114, write_index=False)
    assert read(content)["B"].tolist() == frame["B"].tolist()


@pytest.mark.parametrize("kind", [*PACKAGES, "parquet", "feather", "jsonl"])
def test_batches_give_the_rows_of_the_whole(monkeypatch, kind):
    monkeypatch.setattr(packages, "BATCH_CELLS", 1)
    monkeypatch.setattr(parquet, "BATCH_CELLS", 1)
    monkeypatch.setattr(json_lines, "BATCH_BYTES", 2000)
    written = pd.concat([SMALL] * 10, ignore_index=True).assign(A=np.arange(300.0))
    labels = {"variable_value_labels": {"C": {1: "one", 2: "two", 3: "three"}}}
    labels = labels if kind in ("dta", "sav", "zsav") else {}
    content = WRITERS[kind](written, **labels)
    whole = read_frame(io.BytesIO(content), Request())[0]
    kinds = ("number", "category", "category" if labels else "number")
    schema = Schema(
        ("A", "B", "C"), kinds, ((), ("x", "yy", "zed"), ("one", "two", "three") if labels else ())
    )
    batches = [batch.frame for batch in read_batches(io.BytesIO(content), Request(schema=schema))]
    assert len(batches) >= 3
    assert pd.concat(batches).to_dict("list") == whole.to_dict("list")


def test_a_hang_of_pyreadstat_is_a_message(read, tmp_path, monkeypatch):
    (tmp_path / "package_worker.py").write_text("import time; time.sleep(60)")
    monkeypatch.setattr(packages, "__file__", str(tmp_path / "packages.py"))
    monkeypatch.setattr(packages, "PATIENCE", 0.1)
    with pytest.raises(InputError, match="gave no answer"):
        read(WRITERS["sav"](SMALL))


def test_markers_are_gaps_among_long_ids_and_ordered_levels(read):
    ids = [2**60 + 1, 2**60 + 2]
    grade = pd.Categorical(["low", "high", "refused", "low"], ["low", "high", "refused"], ordered=True)
    columns = {"full": [*ids, -1, -1], "gappy": [*ids, -1, None], "grade": pa.array(grade)}
    frame = read(parquet_bytes(columns), gaps=[-1, "refused"])
    assert frame["full"].dropna().tolist() == frame["gappy"].dropna().tolist() == ids
    assert frame["grade"].cat.categories.tolist() == ["low", "high"]
    assert frame["grade"].isna().tolist() == [False, False, True, False]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (bytes(257) + b"ustar\x0000" + bytes(300), "tar archive"),
        (b"FEA1" + bytes(60), "Feather's first version"),
        (PACKINGS["gz"](PACKINGS["xz"](PACKINGS["bz2"](PACKINGS["gz"](b"a\n1\n")))), "packed many times"),
        (b'[{"a": 1}, {"a": 2}]', "or JSON Lines"),
        (bytes(range(256)) * 9, "Feather, Stata, SPSS or SAS"),
    ],
    ids=["tar", "old Feather", "nested", "JSON", "binary"],
)
def test_a_format_that_is_not_read_is_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_delta_table_is_refused(tmp_path):
    SMALL.to_parquet(tmp_path / "part.parquet")
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(InputError, match="Delta table"):
        tenfold.read_table(tmp_path)
