"""A workbook's typed cells, durations, and codes that look like numbers or dates."""

import datetime
import io
import zipfile
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlsxwriter

import tenfold
from tenfold.data.read.settings import Request
from tenfold.data.read.stages import read_frame
from tenfold.data.table import Schema
from tenfold.errors import InputError
from tenfold.findings import collecting

MINUTE = datetime.timedelta(minutes=1)
CODES = ["345.1", "345.10", "250.0", "250.00"]


def sheet(*rows, merged=()):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(stream)
    return stream.getvalue()


def column(*cells):
    return sheet(["id", "x"], *([f"r{row}", cell] for row, cell in enumerate(cells)))


def under(schema, content):
    with collecting():
        stream = io.BytesIO(content.encode() if isinstance(content, str) else content)
        return read_frame(stream, Request(schema=schema))[0]


@pytest.mark.parametrize(
    ("cells", "overrides", "values"),
    [
        (["1,62", 2.125, "7,25"], {}, [1.62, 2.125, 7.25]),
        (["1,62", 2.5, 1e-7], {}, [1.62, 2.5, 1e-7]),
        (["1.500", 2.125, 3], {"decimal": ","}, [1500, 2.125, 3]),
        (["1.234,50 €", 2.125, "n/a"], {}, [1234.5, 2.125, np.nan]),
        (["12%", 0.125, 0.5], {}, [0.12, 0.125, 0.5]),
        ([-200, 2.125, 3], {"gaps": -200}, [np.nan, 2.125, 3]),
    ],
)
def test_a_stored_number_keeps_its_value_among_text(read, cells, overrides, values):
    np.testing.assert_array_equal(read(column(*cells), **overrides)["x"], values)


@pytest.mark.parametrize("odd", ["12%", "5 lb", True, datetime.date(2024, 1, 2), 90 * MINUTE])
def test_a_cell_of_another_kind_among_stored_numbers_is_named(read, odd):
    with pytest.raises(InputError, match="on row 4"):
        read(column(15, 20.5, odd, 31))


def test_only_text_cells_settle_the_decimal_mark(read):
    frame = read(sheet(["a", "b"], [2.5, "15.000,25"], ["1.500", "3,5"], [7, 1.125]))
    assert frame.to_dict("list") == {"a": [2.5, 1500, 7], "b": [15000.25, 3.5, 1.125]}
    assert read(column(2.5, "1.500"))["x"][1] == 1.5
    assert "--decimal" in read.warnings


def test_stored_dates_and_booleans_keep_their_values(read):
    moment = datetime.datetime(2024, 3, 4, 5, 6, 7, 250_000)
    dates = read(column(moment, "13/04/2024", datetime.date(2024, 1, 2)))["x"]
    assert dates.tolist() == [moment, datetime.datetime(2024, 4, 13), datetime.datetime(2024, 1, 2)]
    assert read(column(True, "FALSE", False))["x"].tolist() == [True, False, False]
    assert read(column(datetime.time(14, 30), datetime.time(9)))["x"].tolist() == ["14:30:00", "09:00:00"]


def test_stored_values_follow_their_rows_and_columns(read):
    rows = [[], [None, "Title"], [None, None, "a", "b"], [None, 0, 1.5, "x"], [], [None, 1, 2.125, "y"]]
    assert read(sheet(*rows)).to_dict("list") == {"a": [1.5, 2.125], "b": ["x", "y"]}


def test_stored_durations_may_be_negative_or_long(read):
    spans = read(column(90 * MINUTE, -30 * MINUTE, 2160 * MINUTE, "0:45", None))["x"]
    np.testing.assert_array_equal(spans / MINUTE, [90, -30, 2160, 45, np.nan])
    with pytest.raises(InputError, match=r"holds durations.*row 3"):
        read(column(MINUTE, datetime.timedelta(days=5e8), MINUTE))


def test_durations_that_pandas_wrote_are_durations(read):
    spans = pd.to_timedelta([90, -30, None, 1560.01], unit="min").as_unit("us")
    frame = pd.DataFrame({"n": range(4), "x": spans})
    pd.testing.assert_frame_equal(read(frame.to_csv(index=False)), frame)
    assert (read("n,x\n1,1 days\n2,3 days\n")["x"] / MINUTE).tolist() == [1440, 4320]
    assert (read("n,x\n1,36:00:00\n2,1:30:00\n")["x"] / MINUTE).tolist() == [2160, 90]
    assert read("n,x\n1,14:30\n2,09:15:00\n")["x"].tolist() == ["14:30", "09:15:00"]


def test_a_model_of_durations_takes_any_spelling_but_no_plain_number():
    schema = Schema(("x",), ("number",), ((),), durations=("x",))
    text = "n,x\n1,1:30:00\n2,-0:30:00\n3,36:00\n4,1 days 02:00:00\n5,2 days\n"
    assert (under(schema, text)["x"] / MINUTE).tolist() == [90, -30, 2160, 1560, 2880]
    assert (under(schema, column(90 * MINUTE, datetime.time(2)))["x"] / MINUTE).tolist() == [90, 120]
    assert under(schema, "n,x\n1,\n")["x"].dtype.kind == "m"
    for plain in ("n,x\n1,60\n", column(60)):
        with pytest.raises(InputError, match=r'held durations in training, but has "60".*1:30:00'):
            under(schema, plain)
    with pytest.raises(InputError, match="held numbers in training"):
        under(replace(schema, durations=()), column(90 * MINUTE))
    assert under(replace(schema, durations=None), column(90 * MINUTE))["x"][0] == 90 * MINUTE


def test_a_model_of_dates_takes_stored_serial_numbers():
    dates = under(Schema(("x",), ("date",), ((),)), column(45292.5, datetime.date(2024, 1, 2)))["x"]
    assert dates.tolist() == [datetime.datetime(2024, 1, 1, 12), datetime.datetime(2024, 1, 2)]


def test_a_cell_merged_down_a_column_fills_its_rows(read):
    rows = [["Title"], ["site", "dose", "y"], ["a", 2.125, 1], [None, None, 2], ["b", None, 3], [None, 4, 4]]
    frame = read(sheet(*rows, merged=["A1:C1", "A3:A4", "A5:A6", "B3:B5"]))
    assert frame.to_dict("list") == {"site": list("aabb"), "dose": [2.125] * 3 + [4], "y": [1, 2, 3, 4]}


def by_xlsxwriter(*values):
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream) as book:
        book.add_worksheet("cover").write(0, 0, "About")
        page = book.add_worksheet("data")
        page.write_row(0, 0, ["n", "x"])
        for row, value in enumerate(values, 1):
            page.write(row, 0, row)
            page.write_formula(row, 1, f"=A{row + 1}*2", None, value)
    return stream.getvalue()


def test_formulas_with_no_saved_value_are_refused_where_they_are_used(read):
    for book in (column("=1+1", "=2+2"), by_xlsxwriter(0, 0)):
        with pytest.raises(InputError, match='"x" has a formula with no saved value on row 2'):
            read(book)
    with collecting():
        assert len(read_frame(io.BytesIO(column("=1+1", "=2+2")), Request(lenient=("x",)))[0]) == 2
    assert read(by_xlsxwriter(2, 0))["x"].tolist() == [2, 0]
    totalled = sheet(["id", "x"], ["a", 1], ["b", 2], ["c", 4], ["Total", "=SUM(B2:B4)"])
    assert read(totalled)["x"].tolist() == [1, 2, 4]


def test_zip_headers_that_disagree_get_the_advice_to_save_again(read):
    book = bytearray(column(1, 2))
    for entry in zipfile.ZipFile(io.BytesIO(book)).infolist():
        book[entry.header_offset + 10 : entry.header_offset + 14] = bytes(4)
    with pytest.raises(InputError, match="open it there and save it again"):
        read(bytes(book))


@pytest.fixture
def coded(tmp_path):
    rng = np.random.default_rng(0)
    level = np.arange(120) % 4
    frame = pd.DataFrame({"code": np.array(CODES)[level], "y": level + rng.normal(0, 0.05, 120)})
    frame.to_csv(tmp_path / "coded.csv", index=False)
    return tmp_path / "coded.csv"


def test_codes_stay_apart_as_categories_and_in_later_files(coded):
    with collecting():
        model = tenfold.fit(coded, "y", categorical="code", models="linear").model
        later = tenfold.read_table(io.StringIO("code\n" + "\n".join(CODES)), model=model)
        np.testing.assert_allclose(model.predict(later), range(4), atol=0.1)


@pytest.mark.parametrize("task", ["classification", None])
def test_codes_stay_apart_as_classes(coded, task):
    with collecting():
        model = tenfold.fit(coded, "code", task=task, models="tree").model
        assert list(model.predict(pd.DataFrame({"y": [0.0, 1, 2, 3]}))) == CODES


def test_numbers_are_codes_only_where_asked(coded):
    with collecting():
        assert read_frame(coded, Request(codes=("Code",)))[0]["code"].nunique() == 4
        assert read_frame(coded, Request(lenient=("code",)))[0]["code"].nunique() == 2


@pytest.mark.parametrize(
    "cells", [["12E10", "12E11", "47E10"], ["12345", "12E4", "77001"], ["2.1.10", "2.1.11", "3.4.20"]]
)
def test_lots_and_versions_are_text_with_a_warning(read, cells):
    assert read("n,x\n" + "".join(f"1,{cell}\n" for cell in cells))["x"].tolist() == cells
    assert '"x" as text' in read.warnings


def test_exponents_and_short_dates_are_still_read(read):
    assert read("n,x\n1,1E5\n2,12E+10\n3,25E3\n")["x"].tolist() == [1e5, 12e10, 25e3]
    assert read("n,x\n1,2.1.10\n2,3.4.20\n", day_first=True)["x"][0] == datetime.datetime(2010, 1, 2)
    assert read("n,x\n1,02.01.10\n2,03.04.20\n")["x"][0] == datetime.datetime(2010, 1, 2)


def test_ticked_options_are_not_decimals(read):
    assert read('w,x\n1.5,"1,3"\n2.25,2\n3.5,"2,3"\n')["x"].tolist() == ["1,3", "2", "2,3"]
    assert "lists" in read.warnings
    read(column("1,3", 2, "2,3"))
    assert "--text" in read.warnings
    assert read("w;x\n1,5;1,3\n2,25;2\n")["x"].tolist() == [1.3, 2]
    assert not read.warnings


@pytest.mark.parametrize(
    ("cells", "count"),
    [(["0", "1", "1.0", "0.0"], 2), (["1", "1.0", "1.5"], 3), (["250.0", "250.00", "1"], 3)],
)
def test_a_point_and_a_zero_do_not_part_whole_codes(cells, count):
    stream = io.StringIO("n,x\n" + "".join(f"1,{cell}\n" for cell in cells))
    with collecting():
        assert read_frame(stream, Request(codes=("x",)))[0]["x"].nunique() == count
