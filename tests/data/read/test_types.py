"""What a column's cells mean."""

import numpy as np
import pandas as pd
import pytest

from tenfold import InputError

nan = np.nan


@pytest.fixture
def column(read):
    def column(cells, separator="\t", **overrides):
        rows = (f'r{row}{separator}"{cell}"\n' for row, cell in enumerate(cells))
        return read(f"id{separator}x\n{''.join(rows)}", **overrides)["x"]

    return column


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", " 2 ", "+3"], [1, 2, 3]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["1e3", ".5", "2.", "-1.5E-2"], [1000, 0.5, 2, -0.015]),
        (["1,5", "1.234,5", "1,234"], [1.5, 1234.5, 1.234]),
        (["1,234.5", "1,234", "12,34,567"], [1234.5, 1234, 1234567]),
        (["1\xa0234,5", "12 000", "1'000"], [1234.5, 12000, 1000]),
        (["1.234.567", "1.234"], [1234567, 1234]),
        (["0.123", "1.234"], [0.123, 1.234]),
        (["−1.5", "2.5-", "(3.5)", "１２．５"], [-1.5, -2.5, -3.5, 12.5]),
        (["$1,200.50", "-$3", "($4)", "$-5", "6"], [1200.5, -3, -4, -5, 6]),
        (["1,5 €", "-2 €"], [1.5, -2]),
        (["12%", "0.7 %", "0"], [0.12, 0.007, 0]),
        (["1.5 kg", "2kg"], [1.5, 2]),
        (["5. kg", "7. kg", "6.5 kg"], [5, 7, 6.5]),
        (["1 Stück", "5 Stück", "12 Stück"], [1, 5, 12]),
        (["1", "NA", "?", "None", "-", "#DIV/0!", "n/a", ""], [1, *[nan] * 7]),
        (["", "NA"], [nan, nan]),
        (["1.5", "inf", "-Inf"], [1.5, np.inf, -np.inf]),
    ],
)
def test_numbers(column, cells, values):
    found = column(cells).to_numpy()
    np.testing.assert_array_equal(found, values)
    assert found.dtype == np.array(values).dtype


@pytest.mark.parametrize("last", ["7", "1,234", "-2,5E-3", "1.234,5", "NA", "-", "007,5"])
def test_the_quick_route_for_decimal_commas_changes_nothing(column, read, monkeypatch, last):
    cells = ["0,125", "-12,25", last]
    quick, said = column(cells), read.findings
    monkeypatch.setattr("tenfold.data.read.column.comma_numbers", lambda cells: None)
    pd.testing.assert_series_equal(quick, column(cells), check_exact=True)
    assert said == read.findings


def test_a_late_fraction_is_kept(column):
    assert column([*range(30_000), 1.5]).iloc[-1] == 1.5


@pytest.mark.parametrize(
    "cells",
    [
        ["01234", "98765"],
        ["12345678901234567890", "12345678901234567891"],
        ["US", "NA", "DE"],
        ["None", "Stone", "unknown", "-"],
        ["0", "1", "2", "3+", "0", "1", "3+"],
        ["1. White", "1. White", "2. Black", "1. White", "3. Asian"],
        ["1. Yes", "1. Yes", "1. Yes"],
        ["< 1 year", "2 years", "3 years", "4 years", "10+ years"] * 2,
        ["1 yr", "2 yrs", "3 yrs", "4 yrs", "5 yrs", "6-9 yrs", "10 or more yrs"],
        ["1st", "2nd", "3rd"],
        ["12B", "14B"],
        ["18.00.00", "19.00.00"],
        ["1.2.10", "1.0.11", "2.3.12"],
        ["2011-12", "2012-13"],
        ["0x1F", "0x20"],
        ["12 Main"],
        ["12 Main", "14 Main", "16 Main", "7 Elm"],
    ],
)
def test_text_stays_as_written(column, cells):
    assert column(cells).tolist() == cells


def test_gaps_among_text_and_booleans(column):
    assert column(["male", "NA", "?", "", "Na"]).isna().tolist() == [False, True, True, True, False]
    assert column(["US", "NA"], gaps="NA").isna().tolist() == [False, True]
    assert column(["true", "FALSE"]).dtype == bool
    assert column(["True", "", "false"]).tolist() == [True, pd.NA, False]


def test_a_further_marker_matches_however_it_is_written(column, read):
    cells = ["1,5", "-200", "-200,0", "2", "3"]
    assert column(cells).min() == -200
    assert "--gaps -200" in read.warnings
    np.testing.assert_array_equal(column([*cells, "n.q."], gaps=[-200, "n.q."]), [1.5, nan, nan, 2, 3, nan])


def test_unicode_forms_are_one_level_and_letter_case_is_reported(column, read):
    assert column(["café", "cafe\u0301", " café\xa0", "ｃａｆé"]).tolist() == ["café"] * 4
    assert not read.warnings
    assert column(["North", "north", "south"]).nunique() == 3
    assert '"North" and "north" differ only in letter case' in read.warnings


@pytest.mark.parametrize(
    ("cell", "moment"),
    [
        *(
            (cell, "2024-01-31")
            for cell in [
                "2024-01-31",
                "2024/1/31",
                "31/01/2024",
                "1/31/2024",
                "31.01.24",
                "31-Jan-24",
                "January 31st, 2024",
                "2024年1月31日",
            ]
        ),
        ("03.04.2024", "2024-04-03"),
        ("2024-03", "2024-03-01"),
        ("1/31/2024 12:05 AM", "2024-01-31 00:05"),
        ("Wed, 31 Jan 2024 1:05:06 pm", "2024-01-31 13:05:06"),
        ("2024-01-31T10:00:00.25+02:00", "2024-01-31 10:00:00.25+02:00"),
    ],
)
def test_dates(column, cell, moment):
    assert column([cell, "NA"]).tolist() == [pd.Timestamp(moment), pd.NaT]


def test_short_years_on_both_sides_of_the_turn_are_reported(column, read):
    column(["31/01/71", "31/01/99", "31/01/04"])
    assert not read.warnings
    assert column(["31/01/55", "31 Jan 85"]).dt.year.tolist() == [2055, 1985]
    assert "out of order" in read.warnings


def test_a_second_unit_or_a_slip_among_bands_is_still_an_error(column):
    for odd in ("30 minutes", "TBD", "approx 6 hours"):
        with pytest.raises(InputError, match="with the unit"):
            column(["2 hours", "3 hours", odd] * 4)


def test_an_open_order_of_day_and_month_is_never_guessed(column, read):
    with pytest.raises(InputError, match=r'"x".*"03/04/2024" on line 3.*--day-first'):
        column(["01/01/2024", "03/04/2024"])
    assert column(["03/04/2024"], day_first=True)[0].month == 4
    assert column(["03/04/2024"], day_first=False)[0].month == 3
    assert column(["03/04/2024", "13/04/2024"])[0].month == 4
    assert read("a,b\n03/04/2024,04/13/2024\n")["a"][0].month == 3
    with pytest.raises(InputError, match="check --month-first"):
        column(["13/04/2024"], day_first=False)


def test_an_open_mark_is_settled_by_the_separator_or_the_other_columns(column, read):
    assert (column(["1.234"], ",")[0], column(["1,234"], ",")[0], column(["1,234"], ";")[0]) == (
        1.234,
        1234,
        1.234,
    )
    assert read("a;b\n1.234;2,5\n")["a"][0] == 1234
    assert read("a;b\n1.234;2.5\n")["a"][0] == 1.234
    for cell, separator in [("1.234", ";"), ("1,234", "\t")]:
        with pytest.raises(InputError, match=f'"{cell}" on line 2.*--decimal'):
            column([cell], separator)
    assert column(["1.234"], ";", decimal=",")[0] == 1234
    with pytest.raises(InputError, match="check --decimal"):
        column(["1.5", "2.5"], decimal=",")


@pytest.mark.parametrize(
    ("cells", "stray"),
    [
        (["1", "2", "approx 12", "4"], '"approx 12" on line 4'),
        (["approx 12", "2", "3", "4"], '"approx 12" on line 2'),
        (["1.5", "2.5", "3,5"], '"3,5" on line 4'),
        (["1 kg", "2 kg", "3 lb"], '"3 lb" on line 4'),
        (["10%", "20%", "0.3"], '"0.3" on line 4'),
        (["2024-01-31", "2024-02-01", "2024-02-30"], '"2024-02-30" on line 4'),
    ],
)
def test_a_stray_cell_is_named_and_never_makes_categories(column, cells, stray):
    with pytest.raises(InputError, match=f'"x".*{stray}.*--text'):
        column(cells)
    assert column(cells, text="x").tolist() == cells


def test_the_frame_can_be_written_to(read):
    frame = read("a,b,c,d\n1,2.5,2024-01-31,true\n2,3.5,2024-02-01,false\n")
    frame.iloc[0] = frame.iloc[1]
    assert frame.duplicated().tolist() == [False, True]


@pytest.mark.parametrize("cells", [" $2.50 \n $-   ", " 2,50 € \n -   € "])
def test_an_accounting_dash_is_zero(read, cells):
    assert read(f"paid\n{cells}\n", separator=";")["paid"].tolist() == [2.5, 0]


def test_dates_that_may_start_with_a_short_year_get_a_warning(read):
    read("day,n\n24-01-15,1\n24-02-20,2\n24-03-31,3\n")
    assert "four digits" in read.warnings
    read("day,n\n15-01-24,1\n20-02-24,2\n31-03-24,3\n")
    assert not read.warnings


def test_a_name_typed_in_an_ascii_locale_is_found(read):
    typed = "größe".encode().decode("ascii", "surrogateescape")
    assert read("größe,n\n1,2\n3,4\n", text=typed)["größe"].tolist() == ["1", "3"]
