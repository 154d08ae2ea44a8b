"""The pieces of the derived columns, against plain Python, pandas and scikit-learn."""

import re
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tenfold.data.convert import to_table
from tenfold.data.features.calendar import hours_of, place_in_cycle
from tenfold.data.features.kinds import text_kind
from tenfold.data.features.tokens import as_strings, count_runs, count_tokens, count_words
from texts import reviews, titles


def as_counters(counts):
    terms = counts.terms.to_pylist()
    return [Counter({terms[at]: n for at, n in enumerate(row) if n}) for row in counts.matrix.toarray()]


@given(st.lists(st.text("abé日本😀-", min_size=1, max_size=7), max_size=5))
def test_runs_and_words_are_those_of_each_token(tokens):
    spaced = [f" {token} " for token in tokens]
    runs = [[each[at : at + n] for n in range(1, 5) for at in range(len(each) - n + 1)] for each in spaced]
    assert as_counters(count_runs(as_strings(tokens))) == [
        Counter(r for r in own if r != " ") for own in runs
    ]
    assert as_counters(count_words(as_strings(tokens))) == [Counter(re.findall(r"\w+", t)) for t in tokens]


def test_case_and_unicode_forms_make_no_difference():
    first, second = as_counters(count_tokens(as_strings(["Café  ＯＫ\n", "cafe\u0301 ok"])))
    assert first == second == {"café": 1, "ok": 1}


def test_places_in_cycles_are_those_of_pandas():
    at = pd.Series(pd.date_range("1965-02-27", periods=3000, freq="331h"))
    days = to_table(at.to_frame("at")).values[:, 0]
    for unit in ("hour", "weekday", "day", "month"):
        number, turn = place_in_cycle(days, unit)
        np.testing.assert_array_equal(
            np.floor(number), getattr(at.dt, unit.replace("weekday", "day_of_week"))
        )
        assert 0 <= turn.min() < 0.1 < 0.85 < turn.max() < 1


def test_times_of_day_are_read_as_people_write_them():
    texts = ("14:30", "2:30 PM", "12:15 a.m.", "07:00:36", "25:00", "13:00 pm", "noon")
    np.testing.assert_allclose(hours_of(texts), [14.5, 14.5, 0.25, 7.01, np.nan, np.nan, np.nan])


RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (reviews()[0]["text"], "prose"),
        (reviews(30)[0]["text"], "prose"),
        (reviews(joiner="", letters="天地玄黄宇宙洪荒日月盈昃", length=2)[0]["text"], "prose"),
        (titles()["title"], "many levels"),
        ([f"{at // 60}:{at % 60:02}" for at in range(0, 1440, 7)], "time of day"),
        ([f"Customer no. {at}" for at in range(300)], "identifier"),
        ([f"CUST-{at:05}" for at in range(300)], "identifier"),
        (["-".join(RNG.bytes(2).hex() for _ in range(8)) for _ in range(300)], "identifier"),
        ([f"town {at % 40}" for at in range(300)], "levels"),
    ],
)
def test_prose_is_told_from_identifiers_by_its_cells(cells, kind):
    assert text_kind(to_table(pd.DataFrame({"x": cells})), 0) == kind
