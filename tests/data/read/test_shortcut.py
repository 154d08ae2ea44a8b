"""The one-pass route for large files gives what the stages give, or leaves the file to them."""

import numpy as np
import pandas as pd
import pytest

from tenfold import InputError
from tenfold.data.read import shortcut, stages

pytestmark = pytest.mark.skipif(not shortcut._EXACT, reason="needs pandas 3.1")

NUMBERS = np.random.default_rng(0).normal(size=250).tolist()
CLEAN = "name,n,ok,day,x\n" + "".join(
    f"tree {row % 3},{row},{row % 2 == 0},2024-01-31,{x}\n" for row, x in enumerate(NUMBERS)
)


def outcome(read, text):
    try:
        return read(text), read.findings
    except InputError as error:
        return pd.DataFrame(), str(error)


def assert_same(read, monkeypatch, text):
    frame, said = outcome(read, text)
    monkeypatch.setattr(shortcut, "SMALLEST", 0)
    quick, quick_said = outcome(read, text)
    pd.testing.assert_frame_equal(quick, frame, check_exact=True)
    assert quick_said == said


@pytest.mark.parametrize(
    "last",
    [
        "",
        "NA,1,true,,1e-3",
        "ash,007,True,2024-01-31,1.5",
        "ash,1,True",
        "ash,1,True,2024-01-31,1.5,2",
        "ash,1,True,soon,1.5",
        "ash,NA,True,2024-01-31,?",
        "ash,12345678901234567890123,True,2024-01-31,1.5",
        '"a\nsh",1,True,soon,1.5',
        "Total,99999,True,2024-01-31,1.5",
        "name,n,ok,day,x",
        ",,,,",
        " , , , , ",
        ' "ash",1,True,2024-01-31,1.5',
        'ash,1,True, "2024-01-31",1.5',
        " ash, 1, True, 2024-01-31, 1.5",
        "ash, ,True,2024-01-31, ",
        "ash,,True,2024-01-31,nan",
    ],
)
def test_the_shortcut_changes_nothing(read, monkeypatch, last):
    assert_same(read, monkeypatch, CLEAN + last)


@pytest.mark.parametrize("row", [", ", "2.5,", " ,a", "2.5, a"])
def test_nor_does_it_with_text_in_the_last_column(read, monkeypatch, row):
    assert_same(read, monkeypatch, "x,name\n" + "1.5,a\n" * 250 + f"{row}\n2.5,b\n")


def test_doubtful_columns_go_through_the_stages_without_a_second_parse(read, monkeypatch):
    rows = (
        f"{row if row % 7 else ''},{x if row % 5 else 'NA'},1.{100 + row},{x}\n"
        for row, x in enumerate(NUMBERS)
    )
    assert_same(read, monkeypatch, text := "n,n,m,x\n" + "".join(rows))
    monkeypatch.delattr(stages, "data_rows")
    assert read(text).isna().sum().tolist() == [36, 50, 0, 0]


def test_a_clean_file_takes_the_shortcut(read, monkeypatch):
    monkeypatch.setattr(shortcut, "SMALLEST", 0)
    monkeypatch.delattr(stages, "data_rows")
    assert read(CLEAN)["x"].tolist() == NUMBERS
