import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import tenfold
from tenfold import DerivedColumns
from texts import reviews, rides, titles


@parametrize_with_checks([DerivedColumns()])
@pytest.mark.filterwarnings("ignore::tenfold.TenfoldWarning")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_sparse_words_are_scikit_learns_tf_idf():
    table = reviews()[0]
    step = DerivedColumns(sparse=True)
    found = pd.DataFrame(
        step.fit_transform(table[["text"]], table["mood"]).toarray(), columns=step.get_feature_names_out()
    )
    oracle = TfidfVectorizer(min_df=5).fit(table["text"])
    own = found.filter(like=": word [")
    assert list(own) == [f"text: word [{word}]" for word in oracle.get_feature_names_out()]
    np.testing.assert_allclose(2 * own, oracle.transform(table["text"]).toarray())
    assert set(step.sources_) == {("text",)}


@pytest.mark.parametrize(
    "steps",
    [
        (DerivedColumns("linear", sparse=True), LogisticRegression()),
        (DerivedColumns(), tenfold.LogisticRidge()),
    ],
)
def test_a_pipeline_classifies_prose(steps):
    table = reviews()[0]
    model = pickle.loads(pickle.dumps(make_pipeline(*steps).fit(table[["text"]][:300], table["mood"][:300])))
    assert model.score(table[["text"]][300:], table["mood"][300:]) > 0.95


def test_no_rows_score_knows_its_own_target():
    rng = np.random.default_rng(1)
    X, y = pd.DataFrame({"label": rng.integers(300, size=3000).astype(str)}), rng.normal(size=3000)
    X["text"] = reviews(3000)[0]["text"]
    scores = DerivedColumns().fit_transform(X, y).filter(regex="spelling|mean|words")
    assert scores.shape[1] == 3
    assert all(abs(np.corrcoef(y, each)[0, 1]) < 0.06 for _, each in scores.items() if each.any())


def test_scores_come_from_other_groups():
    rng = np.random.default_rng(0)
    level = rng.integers(150, size=3000)
    X, y = pd.DataFrame({"shop": level.astype(str)}), rng.normal(size=150)[level]
    assert DerivedColumns().fit_transform(X, y)["shop: mean"].corr(pd.Series(y)) > 0.95
    apart = DerivedColumns().fit_transform(X, y, groups=level)["shop: mean"]
    assert apart.std() < 0.05 * y.std()


def test_scores_come_from_earlier_rows():
    table = titles(2000)
    later = table["pay"].where(table.index < 1000, table["pay"] + 3 * table["title"].str.contains("a"))
    first, second = (
        DerivedColumns().fit_transform(table[["title"]], y, times=table.index)["title: spelling"]
        for y in (table["pay"], later)
    )
    assert not first[:250].any()
    # The penalty and the scale are chosen on all the rows.
    assert first[:1250].corr(second[:1250]) > 0.995 > first[1250:].corr(second[1250:])


def test_a_score_holds_what_the_other_columns_cannot_tell():
    table = titles()
    loud = np.random.default_rng(1).normal(size=len(table))
    found = DerivedColumns().fit_transform(table[["title"]].assign(loud=loud), table["pay"] + 100 * loud)
    assert found["title: spelling"].corr(table["pay"]) > 0.9


def test_each_form_has_its_own_calendar_and_every_column_its_source():
    table = rides().assign(due=lambda each: each["at"].dt.normalize() + pd.Timedelta(days=3))
    X = table.drop(columns="count").set_axis(table.index + 5)
    plain = DerivedColumns("plain").fit(X, table["count"].to_numpy())
    found = plain.transform(X)
    assert found.index.equals(X.index)
    np.testing.assert_array_equal(found["at: hour"], table["at"].dt.hour)
    np.testing.assert_allclose(found["due: days since at"], 3 - table["at"].dt.hour / 24)
    assert plain.sources_["due: days since at"] == ("at", "due")
    assert not {"due: hour", "at: month", "at: hour sin 1"} & set(found)  # no time of day, and under a year
    linear = DerivedColumns("linear").fit_transform(X, table["count"].to_numpy())
    assert list(linear["at: day of the week"]) == list(table["at"].dt.day_name())
    assert "at: hour cos 6" in linear


def test_an_identifier_is_left_out_with_a_warning():
    X = pd.DataFrame({"id": [f"A{at}" for at in range(50)], "x": np.arange(50.0)})
    with pytest.warns(tenfold.TenfoldWarning, match='Left out "id"'):
        assert list(DerivedColumns().fit_transform(X, X["x"])) == ["x"]
