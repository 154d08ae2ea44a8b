"""Encodings, packing, workbooks, Parquet, limits, and real files."""

import datetime
import gzip
import io
import subprocess
import sys
from decimal import Decimal

import openpyxl
import pandas as pd
import pytest
import xlwt

import tenfold
from support import shared_path
from tenfold import InputError
from tenfold.data.read import limits

WORDS = {
    "cp1252": [["Müller", "Köln", "Größe"], ["café", "crème"], ["año", "São Paulo"]],
    "cp1251": [["Москва", "Омск", "цена"], ["да", "нет"]],
    "gb18030": [["北京", "上海", "价格"], ["男", "女"], ["贵州茅台"]],
    "cp932": [["東京", "大阪", "価格"], ["データ"]],
    "cp949": [["서울", "부산"]],
    **{
        name: [["Köln", "東京"]]
        for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
    },
}


@pytest.mark.parametrize(("encoding", "words"), [(name, words) for name in WORDS for words in WORDS[name]])
def test_encodings(read, encoding, words):
    text = "word,n\n" + "".join(f"{word},{row}\n" for row, word in enumerate(words * 2))
    assert read(text.encode(encoding))["word"].tolist() == words * 2
    assert ("--encoding" in read.warnings) != encoding.startswith("utf")


@pytest.mark.parametrize(
    ("encoding", "words"),
    [("cp1252", ["°C"]), ("cp1252", ["5 € off"]), ("cp1251", ["ЦЕНА"]), ("cp932", ["はい", "いいえ"])],
)
def test_where_chardet_has_too_few_letters_the_warning_shows_what_was_read(read, encoding, words):
    text = "word,n\n" + "".join(f"{word},{row}\n" for row, word in enumerate(words * 2))
    first = read(text.encode(encoding))["word"][0]
    assert any(f'If "{word}" is garbled, give --encoding' in read.warnings for word in first.split())
    assert read(text.encode(encoding), encoding=encoding)["word"].tolist() == words * 2


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030"])
@pytest.mark.parametrize("window", range(1000, 1007))
def test_a_large_file_is_judged_where_it_stops_being_ascii(read, monkeypatch, encoding, window):
    monkeypatch.setattr("tenfold.data.read.encoding.WINDOW", window)
    content = ("a,b\n" + "x,1\n" * 600 + "北京,2\n上海,3\n" * 300).encode(encoding)
    assert read(content)["a"].iloc[-1] == "上海"


def test_reading_text_imports_nothing_that_it_does_not_need():
    program = (
        "import io, sys; from tenfold.data.read.stages import Request, read_frame;"
        "read_frame(io.StringIO('a,b\\n1,2\\n'), Request()); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {"sklearn", "scipy.stats", "matplotlib", "python_calamine", "pyarrow.parquet"}.isdisjoint(loaded)


def test_an_encoding_can_be_given_and_is_checked(read):
    content = "a,b\nŁódź,1\n".encode("cp1250")
    assert read(content, encoding="cp1250")["a"][0] == "Łódź"
    with pytest.raises(InputError, match="not valid utf-8 at line 2"):
        read(content, encoding="utf-8")
    with pytest.raises(InputError, match="not known"):
        read(content, encoding="zip")


def test_the_first_foreign_letter_may_come_late(read):
    assert read(("a,b\n" + "x,1\n" * 30_000 + "Köln,2\n").encode("cp1252"))["a"].iloc[-1] == "Köln"


def test_content_and_not_the_name_decides_the_format(read):
    assert read(gzip.compress(b"a\tb\n1\t2\n"), "таблица.XLS").to_dict("list") == {"a": [1], "b": [2]}
    assert tenfold.read_table(io.StringIO("a,b\n1,2\n")).shape == (1, 2)


def test_a_path_that_cannot_be_read_is_named(tmp_path):
    for path in (tmp_path, tmp_path / "absent.csv"):
        with pytest.raises(InputError, match=path.name):
            tenfold.read_table(path)


def workbook(**sheets):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(stream)
    return stream.getvalue()


def test_a_workbook_reads_as_its_csv_does(read):
    rows = [
        ["Title"],
        [],
        [None, "day", "n", "x", "code", "ok"],
        [None, datetime.date(2024, 4, 3), 1, 1.234, "007", True],
        [None, datetime.datetime(2024, 4, 4, 10, 30), "2", "#N/A", "010", False],
    ]
    clean = read("day,n,x,code,ok\n2024-04-03,1,1.234,007,true\n2024-04-04 10:30,2,,010,false\n")
    pd.testing.assert_frame_equal(read(workbook(data=rows)), clean)
    pd.testing.assert_frame_equal(read(workbook(data=rows), header=3, decimal=","), clean)


def test_sheets_are_chosen_aloud_or_by_name(read):
    book = workbook(cover=[["About"]], first=[["a", "b"], [1, 2]], second=[["a", "b"], [3, 4]])
    assert read(book)["a"][0] == 1
    assert '"second"' in read.warnings
    assert read(book, sheet="Second")["a"][0] == read(book, sheet=3)["a"][0] == 3
    with pytest.raises(InputError, match='Did you mean "second"'):
        read(book, sheet="secnd")


def test_an_old_workbook(read):
    book, stream = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("data")
    for position, cell in enumerate(["a", "b", 1.5, "x"]):
        sheet.write(*divmod(position, 2), cell)
    book.save(stream)
    assert read(stream.getvalue()).to_dict("list") == {"a": [1.5], "b": ["x"]}


def test_parquet_keeps_its_types(read):
    day = datetime.date(2024, 1, 31)
    stored = pd.DataFrame(
        {"code": ["1", " 2", None], "n": [1, -200, 3], "day": [day] * 3, "sum": [Decimal("0.35")] * 3},
        [7, 3, 5],
    )
    frame = read(stored.to_parquet(), gaps=-200)
    assert frame.iloc[0].tolist() == ["1", 1, pd.Timestamp(day), 0.35]
    assert (frame["code"][1], frame.isna().sum().tolist()) == ("2", [1, 1, 0, 0])


def test_a_gene_table_is_within_the_limits(read):
    names = [f"g{gene}" for gene in range(20_000)]
    assert read("\n".join(map(",".join, [names, ["0.5"] * 20_000, ["7"] * 20_000]))).shape == (2, 20_000)


def test_what_is_past_a_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED", 10**6)
    for content, message in [
        ("a," * limits.MAX_COLUMNS + "a\n", "100,001 columns"),
        ("a,b\n1," + "x" * (limits.MAX_CELL + 1), "cell on line 2"),
        (gzip.compress(b"0" * 10**7), "unpacks to over"),
        (workbook(data=[["a"], *[[]] * 9_999, {"XFD": 1}]), "reaches cell XFD10001"),
    ]:
        with pytest.raises(InputError, match=message):
            read(content)


@pytest.mark.parametrize(
    ("name", "shape", "kinds", "gaps"),
    [
        ("wild/bank.csv", (4521, 17), {"i": 7, "O": 10}, 0),
        ("wild/winequality-red.csv", (1599, 12), {"f": 11, "i": 1}, 0),
        ("wild/adult2000.data", (2000, 15), {"i": 6, "O": 9}, 285),
        ("wild/auto-mpg.csv", (398, 8), {"f": 4, "i": 4}, 6),
        ("wild/AirQualityUCI.csv", (9357, 15), {"M": 1, "O": 1, "f": 13}, 16_701),
        ("wild/600519_gbk.csv", (4581, 15), {"M": 1, "O": 2, "f": 10, "i": 2}, 148),
        ("wild/nst-est2019-01.xlsx", (57, 13), {"O": 1, "i": 12}, 0),
        ("wild/co2_mm_mlo.txt", (682, 7), {"i": 3, "f": 4}, 0),
        ("mnist5k.csv.gz", (5000, 785), {"i": 785}, 0),
        ("ames.csv", (1460, 81), {"O": 43, "i": 35, "f": 3}, 6965),  # MasVnrType's 864 "None" are no gaps
    ],
)
def test_real_files(read, name, shape, kinds, gaps):
    frame = read(shared_path(f"data/{name}").read_bytes(), gaps=-200 if "Air" in name else None)
    assert (frame.shape, frame.isna().sum().sum()) == (shape, gaps)
    assert frame.dtypes.map(lambda dtype: dtype.kind).value_counts().to_dict() == kinds


def test_overrides_typed_in_an_ascii_locale_match(read):
    def typed(word):
        return word.encode().decode("ascii", "surrogateescape")

    book = workbook(first=[["a", "b"], [1, 2]], März=[["a", "b"], [3, "ungültig"], [4, 5]])
    for sheet in ("März", "Ma\u0308rz"):
        assert read(book, sheet=typed(sheet), gaps=typed("ungültig"))["b"].isna().tolist() == [True, False]
    assert read("a¦b\n1¦2\n", separator=typed("¦")).shape == (1, 2)


def test_a_stream_of_text_is_not_decoded_twice():
    assert tenfold.read_table(io.StringIO("town,n\nKöln,1\n"), encoding="cp1252")["town"][0] == "Köln"
    with pytest.raises(InputError, match="binary mode"):
        tenfold.read_table(io.TextIOWrapper(io.BytesIO("town,n\nKöln,1\n".encode("cp1252")), "utf-8"))


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_table_that_memory_cannot_hold_is_refused_before_it_is_read(kind, tmp_path, monkeypatch):
    path = tmp_path / f"table.{kind}"
    getattr(pd.DataFrame({"a": [10] * 50_000, "b": [25] * 50_000}), f"to_{kind}")(path, index=False)
    monkeypatch.setattr("tenfold.runtime.machine.memory", lambda: 1_700_000)
    assert tenfold.read_table(path).shape == (50_000, 2)
    monkeypatch.setattr("tenfold.runtime.machine.memory", lambda: 1_500_000)
    with pytest.raises(tenfold.InputError, match=r"of memory, and this machine has .* Keep fewer rows"):
        tenfold.read_table(path)


@pytest.mark.parametrize(
    "rows",
    [
        ["1,,,"] * 300 + ["1000.25,1000.25,1000.25,1000.25"] * 4700,
        ['1,2,3,"first line\nsecond line\nthird line"'] * 5000,
    ],
)
def test_early_gaps_or_cells_of_many_lines_do_not_make_a_table_seem_too_large(rows, monkeypatch):
    monkeypatch.setattr("tenfold.runtime.machine.memory", lambda: 16 * 22_000)
    assert tenfold.read_table(io.StringIO("\n".join(["a,b,c,d", *rows]))).shape == (5000, 4)
