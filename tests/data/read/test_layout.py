"""Finding the table in a file: its separator, its names and its rows."""

import pandas as pd
import pytest

from tenfold import InputError
from tenfold.data.read import delimited
from tenfold.data.read.dialect import find_separator
from tenfold.data.read.header import unique_names

HEADER, ROWS = "name,size,price\n", "ash,1,2.5\nelm,20,0.25\noak,3,4.0\n"
CLEAN = HEADER + ROWS
FRAME = pd.DataFrame({"name": ["ash", "elm", "oak"], "size": [1, 20, 3], "price": [2.5, 0.25, 4.0]})


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\r\n"),
        "\ufeffsep=|\n" + CLEAN.replace(",", "|"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "  \t "),
        CLEAN.replace(",", " , ").replace("size", '"size"'),
        CLEAN.replace("\n", ",,\n") + ",,,,\n" * 300,
        HEADER + ROWS.replace("\n", ",\n"),
        "\n\n" + CLEAN.replace("elm", "  \n,,\nelm"),
        ",,,\n" + "".join(f",{line}\n" for line in CLEAN.split()),
        FRAME.to_csv(),
        '"name" "size" "price"\n"1" "ash" 1 2.5\n"2" "elm" 20 0.25\n"3" "oak" 3 4\n',
        ",Measures,\n" + CLEAN,
        "name,Measures,\n,size,price\n" + ROWS,
        "Tree,Measures,Measures\n" + CLEAN,
    ],
)
def test_routine_differences_give_the_same_frame_without_a_warning(read, text):
    pd.testing.assert_frame_equal(read(text), FRAME)
    assert not read.warnings


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("Trees of the park\n\n" + CLEAN, "1 line above"),
        ("Trees,,\n" + CLEAN, "1 line above"),
        ("Trees, by size\n" + CLEAN, "1 line above"),
        ("Exported,2024-01-31,\nBy,Ann,\n,,\n" + CLEAN, "2 lines above"),
        ("# made by a, b, c, d\n# today\n" + CLEAN, "2 lines above"),
        ("```csv\n" + CLEAN + "```\n", "notes below"),
        (HEADER + ",cm,EUR\n" + ROWS, "line 2, which holds units"),
        (HEADER + ",[m2],\n" + ROWS, "line 2, which holds units"),
        (CLEAN + "Total,24,6.75\n", "line 5, which holds totals"),
        (CLEAN + "\nTotal,,6.75\nSource: the park, 2020\nAll rights reserved\n", "2 lines of notes"),
        (CLEAN + "Figures are rounded to cents,,\n", "1 line of notes"),
        (CLEAN.replace("oak", HEADER + "oak"), "1 repeat of the header"),
    ],
)
def test_rows_that_are_not_data_are_left_out_with_a_warning(read, text, said):
    pd.testing.assert_frame_equal(read(text), FRAME)
    assert said in read.warnings


@pytest.mark.parametrize("last", ["Total,2,1.5", "yew,,", ",,7"])
def test_a_last_row_that_may_be_data_stays(read, last):
    assert len(read(f"{CLEAN}{last}\n")) == 4


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("value\n1\n2\n", ["value"], 2),
        ("value\n1,5\n2,25\n", ["value"], 2),
        ("value\n1\n\n2\n\n", ["value"], 3),
        ("full name\nAnn Lee\nBo Ek\n", ["full name"], 2),
        ("day\n31 Jan 2024\n1 Feb 2024\n", ["day"], 2),
        ("a,b\nx,y\nz,y\n", ["a", "b"], 2),
        ("a,b\n1,2\n", ["a", "b"], 1),
        ("By,Ann\n\na,b\n1,2\n3,4\n", ["a", "b"], 2),
        ("land,2019,2020\nPeru,5,7\nChad,8,1\n", ["land", "2019", "2020"], 2),
        ("0,1,2\n0.5,1.5,7\n2.5,3.5,1\n", ["0", "1", "2"], 2),
        (",0\n0,1.5\n1,2.5\n", ["0"], 2),
        (",0,1\n0,5,2\n1,2,3\n", ["0", "1"], 2),
        ("0,1,y\n1.5,2.0,a\n2.5,3.5,b\n", ["0", "1", "y"], 2),
        ("0,1\n1,0\n1,1\n", ["column_1", "column_2"], 3),
        ("0,1\n0.5,2\n1,4\n", ["column_1", "column_2"], 3),
        ('"a" "b"\n"u" "x"\n"v" "z"\n', ["a", "b"], 2),
        ('"a" "b"\n"9" 1.5 2\n"3" 2.5 4\n', ["a", "b"], 2),
        ("a\tb\n9\t1.5\t2\n3\t2.5\t4\n", ["a", "b"], 2),
        ("# x y\n1.5 2\n2.5 3\n3.5 1\n", ["x", "y"], 3),
        ("x,1,2\nx,3,4\n", ["column_1", "column_2", "column_3"], 2),
        ("1,,\n3,4,5\n6,7,9\n", ["column_1", "column_2", "column_3"], 3),
        ("1.5 2\n3.5 4\n", ["column_1", "column_2"], 2),
        (",a\nash,1\nelm,2\n", ["column_1", "a"], 2),
        ("a,a,,b\n1,2,3,\n4,5,6,\n", ["a", "a_2", "column_3", "b"], 2),
        ("id,A,,B,\n,x,y,x,y\n1,2,3,4,9\n", ["id", "A x", "A y", "B x", "B y"], 1),
    ],
)
def test_names_and_rows(read, text, names, rows):
    frame = read(text)
    assert (frame.columns.tolist(), len(frame)) == (names, rows)


def test_the_header_can_be_given(read):
    assert read("a,b\nc,d\n5,7\n1,2\n3,4\n", header=3).to_dict("list") == {"5": [1, 3], "7": [2, 4]}
    assert read("a,b\nc,d\n", header=False)["column_1"].tolist() == ["a", "c"]
    with pytest.raises(InputError, match="counted from 1"):
        read(CLEAN, header=0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("elm", "elm,tall"), "4 fields on line 3"),
        (CLEAN.replace("ash", "ash,tall"), "4 fields on line 2"),
        ("a,b\n1,2,3\n", "3 fields on line 2"),
        ("a,b\n5,2,3\n9,2,3\n7,1,1\n", "3 fields on line 2"),
        (HEADER + "yew,<LOD,<LOD\n" + ROWS, '"<LOD" on line 2'),
        (CLEAN[:-5], "2 fields on line 4"),
        (CLEAN[:-8], "1 field on line 4"),
        (CLEAN.replace("ash", '"a\nsh"') + "yew,1,2,3\n", "4 fields on line 6"),
        ('a,b\n1,x\n2,"y\n3,z\n', "opens on line 3"),
        ('a,b\n1,"x\n2,"y"\n3,z\n', "opens on line 2"),
        ("", "empty"),
        (HEADER, "no rows"),
        ('[{"a": 1, "b": 2}]', "JSON"),
    ],
)
def test_a_broken_table_is_refused_with_its_line(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("separator", [",", "¦", " "])
@pytest.mark.parametrize("block", [7, 1000])
def test_quotes_keep_a_cell_whole_and_lines_are_counted_past_it(read, monkeypatch, separator, block):
    monkeypatch.setattr(delimited, "BLOCK", block)
    text = 'a@b\n1@  "x@  y"\n\n2@"p\n\nq"\n3@5"\n'.replace("@", separator)
    assert read(text, separator=separator)["b"].tolist() == [f"x{separator}  y", "p\n\nq", '5"']
    with pytest.raises(InputError, match="3 fields on line 8"):
        read(text + separator.join("456"), separator=separator)


@pytest.mark.parametrize("block", [7, 64, 1000])
def test_the_size_of_blocks_changes_nothing(read, monkeypatch, block):
    frame = pd.DataFrame(
        {"n": range(260), "text": ['a,"b"\nc' if row % 9 == 0 else "d" for row in range(260)]}
    )
    monkeypatch.setattr(delimited, "BLOCK", block)
    pd.testing.assert_frame_equal(read(frame.to_csv(index=False) + "Source: made up\n"), frame)


@pytest.mark.parametrize(
    ("lines", "separator"),
    [
        (["1,5;2,5", "3,5;4,5"], ";"),
        (["a,b", "x;y,1", "z;w,2"], ","),
        (["a b", "1,5 2,5", "1,5 3,5"], " "),
        (["a"], None),
    ],
)
def test_the_separator_is_the_one_that_makes_rows_regular(lines, separator):
    assert find_separator(lines) == separator


def test_made_up_names_never_take_a_written_one():
    assert unique_names(["a", "a", "a_2", "", "column_4"]) == ["a", "a_3", "a_2", "column_4_2", "column_4"]


def test_a_total_among_negative_numbers_must_be_their_sum(read):
    firms = "firm,growth\nShell,-1.5\nBP,0.5\nEni,-2\n"
    assert len(read(firms + "Total,-3\n")) == 3
    assert len(read(firms + "Total,1\n")) == 4
    assert 'Kept line 5, labelled "Total"' in read.warnings


@pytest.mark.parametrize(
    ("text", "shape", "said"),
    [
        ("street address\n12 Main\n", (1, 1), "--separator space"),
        ("street address\n12 Main\n7 Elm\n40 Park\n", (3, 1), "--separator space"),
        ("street address\n12 Main\n7 Main\n9 Main\n3 Main\n40 Park Lane\n", (5, 1), "--separator space"),
        ("mass kind\n12 ash\n7 elm\n9 ash\n3 elm\n", (4, 2), "--separator tab"),
        ("id kind\n1 ash\n2 elm\n", (2, 2), ""),
        ("kind mass\nash 12\nelm 7\n", (2, 2), ""),
        ("mass  kind\n12    ash\n7     elm\n", (2, 2), ""),
        ("mass kind\n1.5 ash\n7.5 elm\n", (2, 2), ""),
    ],
)
def test_a_number_before_words_may_be_one_cell(read, text, shape, said):
    assert read(text).shape == shape
    assert said in read.warnings if said else not read.warnings


def test_a_models_names_settle_whether_spaces_part_the_columns():
    assert find_separator(["Floor area", "Room 12", "Hall 7"], ["floor area"]) is None
    assert find_separator(["street address", "12 Main"], ["street", "address"]) == " "


def test_a_lone_year_above_other_numbers_is_a_name(read):
    assert read("country,2019\nPeru,32.5\nChad,16\n").columns.tolist() == ["country", "2019"]
    assert "--header none" in read.warnings
    for data in ("Mali,2019\nPeru,2004\nChad,16\n", "ash,2019\nelm,32\nash,16\n", "2019\n32\n16\n"):
        assert len(read(data)) == 3


def test_an_unnamed_first_column_of_years_is_kept(read):
    frame = read(",a,b\n" + "".join(f"{year},{year % 7}.5,x\n" for year in range(2001, 2031)))
    assert frame["column_1"].tolist() == list(range(2001, 2031))


@pytest.mark.parametrize("count", [3, 400])
@pytest.mark.parametrize("mark", [" ", ","])
def test_comments_above_a_table_are_left_out(read, count, mark):
    comments = "# one two\n#\n# some words, about the data\n" * count
    rows = "1958 3 315.7\n1958 4 317.4\n1958 5 317.5\n".replace(" ", mark)
    assert read(comments + "#\n" + rows).shape == (3, 3)
    assert list(read(comments + "year month co2\n".replace(" ", mark) + rows)) == ["year", "month", "co2"]


def test_words_parted_by_single_spaces(read):
    frame = read("colour size shape kind\nred big round a\nblue small flat b\nred small flat a\n")
    assert list(frame) == ["colour", "size", "shape", "kind"]
    assert read("full name\nAnn Lee\nBo Chan\n").shape == (2, 1)
    assert "--separator space" in read.warnings


@pytest.mark.parametrize("label", ["Subtotal", "North Total", "Total North"])
def test_a_subtotal_among_the_rows_gets_a_warning(read, label):
    table = "area,n\nNorth,1\nNorth,2\n{},3\nSouth,4\nSouth,7\n"
    assert len(read(table.format(label))) == 5
    assert f'line 4, labelled "{label}"' in read.warnings
    read(table.format("Total Recall"))
    assert not read.warnings


@pytest.mark.parametrize(
    "note", ["\nPrepared by,,J. Smith,,", ",,,,draft", "1) provisional,,,,", "Seen,,JS,,2024-01-03"]
)
def test_a_note_below_a_scattered_title_is_left_out(read, note):
    rows = "".join(f"r{row},{row}.5,{row},,\n" for row in range(6))
    frame = read(f"Report,,,,page 1\n,Dept,,,\nid,a,b,,\n{rows}{note}\n", header=3)
    assert frame.shape == (6, 3)
    assert "notes below" in read.warnings
