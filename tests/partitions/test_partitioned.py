"""Linear models on Dask frames, against the same models in memory."""

import datetime
import subprocess
import sys
import threading
from dataclasses import asdict
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal
from sklearn.base import clone
from sklearn.model_selection import KFold

import tenfold
from tenfold import InputError, Lasso, LinearRegression, LogisticRegression, LogisticRidge, Ridge
from tenfold.partitions import folds as partition_folds
from tenfold.partitions import sample as partitions

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")
pytestmark = pytest.mark.filterwarnings("ignore::tenfold.TenfoldWarning")

COLUMNS = ["x", "size", "gappy", "town", "grade", "day", "flag"]
CUTS = (0, 0, 150, 151, 151, 400, 600)


@pytest.fixture(autouse=True)
def synchronous(monkeypatch):
    # With fewer pilot rows than rows, Newton's steps over the partitions have real work to do.
    monkeypatch.setattr("tenfold.models.ridge.logistic_passes.PILOT_ROWS", 200)
    with dask.config.set({"scheduler": "synchronous", "dataframe.convert-string": False}):
        yield


@pytest.fixture
def passes(monkeypatch):
    made, add_up = [], partitions.add_up
    monkeypatch.setattr(partitions, "add_up", lambda *args: made.append(1) or add_up(*args))
    return made


def make_table(n=600):
    """The last partition alone has the town "z" and the kind "rare"; one has only gaps in "gappy"."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "size": rng.lognormal(size=n),
            "gappy": np.where(rng.random(n) < 0.2, np.nan, rng.normal(5, 2, n)),
            "town": pd.Series(rng.choice(["b", "a", "c", None], n), dtype="string"),
            "grade": pd.Categorical(rng.choice(["low", "mid", "high"], n), ["mid", "unused", "low", "high"]),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D"),
            "flag": rng.random(n) < 0.4,
            "count": rng.integers(1, 5, n),
            "w": rng.choice([0, 0.5, 1, 3.7], n),
        }
    )
    table.loc[n - 40 :, "town"] = "z"
    table.loc[150, ["gappy", "w"]] = np.nan, 1.0
    signal = table["x"] + 0.3 * table["gappy"].fillna(3) + (table["grade"] == "low") - 1.7
    table["y"] = signal + rng.normal(size=n)
    table["sold"] = np.where(signal + rng.logistic(size=n) > 0, "yes", "no")
    table["kind"] = table["sold"].where((table.index < 420) | (rng.random(n) < 0.6), "rare")
    return table


def split(table, cuts=CUTS):
    parts = [table.iloc[start:stop] for start, stop in pairwise(cuts)]
    return dd.from_delayed(list(map(dask.delayed, parts)), meta=table.iloc[:0], verify_meta=False)


def fit_both(model, target, table=None, frame=None, columns=COLUMNS, weighted=True):
    table = make_table() if table is None else table
    return [
        clone(model).fit(rows[columns], rows[target], rows["w"] if weighted else None)
        for rows in (split(table) if frame is None else frame, table)
    ]


def assert_same_fit(model, expected):
    assert_allclose(model.coef_, expected.coef_, rtol=1e-8, atol=1e-9)
    assert_frame_equal(model.coefficients(), expected.coefficients(), rtol=1e-6, atol=1e-8)
    assert_allclose(model.intercept_, expected.intercept_, rtol=1e-8, atol=1e-8)
    own, others = (
        each.statistics().drop(["iterations", "kkt_violation"], errors="ignore") for each in (model, expected)
    )
    assert_series_equal(own, others, rtol=1e-6)
    assert_frame_equal(model.findings_, expected.findings_)
    assert asdict(model._state.schema) == asdict(expected._state.schema)
    assert model._state.n_rows == expected._state.n_rows


FIXED = [
    (LinearRegression(), "y"),
    (LinearRegression(covariance="HC3", missing="drop"), "y"),
    (LinearRegression(fit_intercept=False, max_levels=3), "y"),
    (Ridge(3.0), "y"),
    (Ridge(0.0), "y"),
    (Ridge(budget=0.5, fit_intercept=False), "y"),
    (Lasso(0.02), "y"),
    (Lasso(0.02, l1_ratio=0.5, penalty_factor={"size": 0}, fit_intercept=False), "y"),
    (Lasso(budget=1.0), "y"),
    (LogisticRegression(covariance="HC1"), "sold"),
    (LogisticRegression(reference="yes"), "kind"),
    (LogisticRidge(2.0), "sold"),
    (LogisticRidge(2.0, fit_intercept=False), "sold"),
    (LogisticRidge(0.5), "kind"),
]


@pytest.mark.parametrize(("model", "target"), FIXED, ids=str)
def test_a_fit_to_partitions_equals_the_fit_in_memory_and_can_be_saved(model, target, tmp_path):
    fitted, expected = fit_both(model, target)
    assert_same_fit(fitted, expected)
    tenfold.save(fitted, tmp_path / "model.tenfold")
    loaded, new = tenfold.load(tmp_path / "model.tenfold"), make_table().assign(town="unseen", x=np.nan)
    two_classes_at_most = len(getattr(expected, "classes_", ())) <= 2
    for method in ("predict_interval", "predict_proba") if two_classes_at_most else ("predict_proba",):
        if hasattr(model, method):
            assert_allclose(getattr(loaded, method)(new), getattr(expected, method)(new), atol=1e-7)


@pytest.mark.parametrize(
    ("model", "target", "columns", "most_passes"),
    [
        (Ridge(), "y", COLUMNS, 5),
        (Ridge(cv=4, rule="1se"), "y", COLUMNS, 6),
        (Ridge(cv=4), "y", ["x", "size", "town"], 6),
        (Lasso(), "y", COLUMNS, 4),
        (Lasso(cv=3, l1_ratio=[0.5, 1], max_levels=3, random_state=4), "y", ["x", "town"], 4),
        (LogisticRidge(), "sold", COLUMNS, 35),
        (LogisticRidge([0.1, 1, 10, 100], cv=3), "kind", COLUMNS, 45),
    ],
    ids=str,
)
def test_tuning_has_the_grid_and_folds_that_it_has_in_memory(model, target, columns, most_passes, passes):
    fitted, expected = fit_both(model, target, columns=columns)
    curves = (each.tuning_.drop(columns="kkt_violation", errors="ignore") for each in (fitted, expected))
    assert_frame_equal(*curves, rtol=1e-5)
    assert_same_fit(fitted, expected)
    assert len(passes) <= most_passes


def test_fits_that_share_their_passes_start_no_thread(monkeypatch):
    frame = split(make_table())
    monkeypatch.setattr(threading.Thread, "start", lambda self: pytest.fail("A thread was started."))
    LogisticRidge([1, 10], cv=2).fit(frame[["x"]], frame["sold"])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_fold_may_lack_a_class_and_a_level(n_classes):
    table = make_table().assign(sold=lambda table: table["sold"] if n_classes == 3 else "no")
    table.loc[7, "sold"], table.loc[9, "town"] = "once", "lone"
    fitted, expected = fit_both(
        LogisticRidge([1, 10], cv=3), "sold", table, columns=["x", "town"], weighted=False
    )
    assert_frame_equal(fitted.tuning_, expected.tuning_, rtol=1e-5)


def test_too_many_rows_to_shuffle_are_dealt_evenly_within_partitions(monkeypatch):
    monkeypatch.setattr(partition_folds, "MOST_ROWS_SHUFFLED", 100)
    frame = split(make_table())
    sample = Ridge()._partitioned(frame[["x"]], frame["y"], None, None)
    folds = partition_folds.with_folds(sample, 7, seed=0).thinned(600).groups
    assert set(np.bincount(folds)) == {85, 86}
    splits = [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(7)]
    fitted = Ridge(cv=7).fit(frame[COLUMNS], frame["y"])
    assert_frame_equal(fitted.tuning_, Ridge(cv=splits).fit(make_table()[COLUMNS], make_table()["y"]).tuning_)


@pytest.mark.parametrize(("model", "target"), [FIXED[at] for at in (0, 3, 6, 9, 11)], ids=str)
def test_an_offset_of_a_billion_and_a_constant_cost_no_digits(model, target):
    table = make_table().assign(x=lambda table: table["x"] + 1e9, y=lambda table: table["y"] + 1e9, one=0.1)
    fitted, expected = fit_both(model, target, table, columns=["x", "one", "size", "town"], weighted=False)
    assert_allclose(fitted.coef_, expected.coef_, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (
            LinearRegression("log(size) * town + poly(gappy, 2, raw=True) + C(count, reference=3) + flag:x"),
            "y",
        ),
        (Ridge(formula="fourier(gappy, 1, 7) + C(count) + sqrt(size):grade", cv=3), "y"),
        (LogisticRegression("x + town"), "sold"),
    ],
    ids=str,
)
def test_a_formula_with_fixed_bases_gives_the_same_fit(model, target):
    assert_same_fit(*fit_both(model, target, columns=[*COLUMNS, "count"]))


def test_separated_classes_get_firths_penalty():
    table = make_table().assign(
        sold=lambda table: table["sold"].where(table["town"].fillna("") != "z", "yes")
    )
    fitted, expected = fit_both(LogisticRegression(), "sold", table, columns=["x", "town"])
    assert fitted.penalty_ == "firth"
    assert_same_fit(fitted, expected)


def test_a_stream_goes_on_from_a_fit_to_partitions():
    table = make_table()
    models = fit_both(LogisticRidge(1.0), "sold", weighted=False)
    assert_allclose(*(model.partial_fit(table[COLUMNS], table["sold"]).coef_ for model in models), atol=1e-7)


def test_unknown_categories_and_objects_are_read_as_the_whole_column_would_be():
    table = make_table().assign(town=lambda table: table["town"].where(table.index >= 150, "c"))
    late = table.index > 150
    table["born"] = pd.Series([datetime.date(2000, 1, 1 + row % 28) for row in table.index]).where(late, None)
    table["code"] = pd.Series([row % 3 if row < 400 else "none" for row in table.index], dtype=object)
    frame = split(table).astype({"town": "category"})
    assert not frame["town"].cat.known
    columns = ["x", "town", "born", "code"]
    fitted, expected = fit_both(LinearRegression(), "y", table.astype({"town": "category"}), frame, columns)
    assert_frame_equal(fitted.coefficients(), expected.coefficients())
    assert asdict(fitted._state.schema) == asdict(expected._state.schema)


def test_the_target_and_weights_may_be_frames_of_one_column():
    frame, table = split(make_table()), make_table()
    fitted = Ridge(1.0).fit(frame[COLUMNS], frame[["y"]], frame[["w"]])
    assert_same_fit(fitted, Ridge(1.0).fit(table[COLUMNS], table["y"], table["w"]))


@pytest.mark.parametrize(("model", "target"), [(Ridge(1.0), "y"), (LogisticRidge(1.0), "sold")], ids=str)
def test_a_target_left_among_the_columns_is_named(model, target):
    fitted, expected = fit_both(model, target, columns=["x", target])
    assert "leak" in set(fitted.findings_["kind"])
    assert_same_fit(fitted, expected)


def test_partitions_may_differ_from_the_frames_types():
    table = make_table().assign(town=lambda table: table["town"].replace("a", "d"))

    def with_first(first):
        return dd.from_delayed([dask.delayed(first), dask.delayed(table[9:])], table[:0], verify_meta=False)

    frame = with_first(table[:9].astype({"town": "category", "x": "Float64", "flag": object}))
    columns = ["x", "town", "flag"]
    assert_same_fit(*fit_both(LinearRegression(), "y", table, frame, columns))
    frame = with_first(table[:9].assign(x="unknown"))
    with pytest.raises(InputError, match=r'partitions\[0\]: There is text in "x"'):
        Ridge().fit(frame[columns], frame["y"])


def test_columns_of_parquet_files_stay_paired_with_their_target(tmp_path):
    table = make_table()
    dd.from_pandas(table, npartitions=12).to_parquet(tmp_path)
    with dask.config.set({"dataframe.convert-string": True}):
        frame = dd.read_parquet(tmp_path)
        assert_same_fit(*fit_both(Ridge(1.0), "y", table[table["x"] > -1], frame[frame["x"] > -1]))
        apart = Lasso(0.1).fit(dd.read_parquet(tmp_path, columns=COLUMNS), dd.read_parquet(tmp_path)["y"])
        shuffled = fit_both(LinearRegression(), "y", table, frame.shuffle("count"), ["x", "size"])
    assert_allclose(apart.coef_, Lasso(0.1).fit(table[COLUMNS], table["y"]).coef_, atol=1e-9)
    assert_same_fit(*shuffled)


def test_a_file_is_read_and_measured_in_one_task_so_that_no_partition_is_stored(tmp_path):
    dd.from_pandas(make_table(), npartitions=3).to_parquet(tmp_path)
    frame, results = dd.read_parquet(tmp_path), []
    if not hasattr(frame.expr, "fuse"):
        pytest.skip("this Dask cannot fuse a frame's steps alone")
    with dask.callbacks.Callback(posttask=lambda key, result, *_: results.append(result)):
        Lasso(0.1).fit(frame[COLUMNS], frame["y"])
    assert results
    assert not any(isinstance(result, pd.DataFrame | tuple) for result in results)


@pytest.mark.parametrize(
    ("model", "target", "methods"),
    [
        (Ridge(1.0), "y", ["predict", "predict_interval"]),
        (LogisticRidge(1.0), "kind", ["predict", "predict_proba", "decision_function"]),
        (tenfold.KernelRidge(), "y", ["predict", "predict_interval"]),
    ],
    ids=str,
)
def test_predictions_are_lazy_and_keep_the_index_and_the_fit(model, target, methods):
    table = make_table().set_axis(np.arange(600)[::-1])
    fitted, read = clone(model).fit(table[COLUMNS][-200:], table[target][-200:]), []
    frame = split(table).map_partitions(lambda part: read.append(1) or part, meta=table.iloc[:0])
    lazy = [getattr(fitted, method)(frame) for method in methods]
    expected = [getattr(fitted, method)(table) for method in methods]
    assert not read
    fitted.fit(table[["x"]][:50], table[target][:50])
    for result, values in zip(dask.compute(*lazy), expected, strict=True):
        assert result.index.equals(table.index)
        assert result.shape == values.shape
        assert result.to_numpy().ravel().tolist() == pytest.approx(values.ravel().tolist())


@pytest.mark.parametrize(
    ("target", "options", "other"),
    [("size", {"log_target": True}, "predict_interval"), ("sold", {"cost": "5:1"}, "predict_proba")],
)
def test_a_studys_model_predicts_lazily_too(target, options, other):
    table = make_table()
    model = tenfold.fit(table[["x", "town", target]], target, models="ridge", folds=2, **options).model
    for method in (model.predict, getattr(model, other)):
        assert method(split(table)).compute().to_numpy().ravel().tolist() == pytest.approx(
            method(table).ravel().tolist()
        )


def test_lazy_intervals_take_weights_and_refuse_bad_input_at_once():
    table = make_table().assign(w=lambda table: table["w"] + 1)
    frame, model = split(table), LinearRegression().fit(table[COLUMNS], table["y"])
    limits = model.predict_interval(frame, 0.8, sample_weight=frame["w"]).compute()
    assert_allclose(limits[["lower", "upper"]], model.predict_interval(table, 0.8, sample_weight=table["w"]))
    with pytest.raises(InputError, match="level"):
        model.predict_interval(frame, level=2)
    with pytest.raises(InputError, match='needs the column "x"'):
        model.predict(frame.drop(columns="x"))


@pytest.mark.parametrize(
    ("model", "change", "message"),
    [
        (tenfold.KernelRidge(), {}, "KernelRidge needs all its rows in memory"),
        (Ridge(cv=KFold(3)), {}, "a splitter or a list of splits"),
        (Lasso(cv=[([0, 1], [2])]), {}, "a splitter or a list of splits"),
        (Ridge(formula="spline(x, 4)"), {}, "learns its basis from all the rows"),
        (Ridge(formula="poly(x, 2)"), {}, "raw=True"),
        (Ridge(formula="log(x)"), {}, r"partitions\[\d\].*undefined"),
        (Ridge(formula="log(town)"), {}, "needs numbers"),
        (LinearRegression("C(town, reference=q)"), {}, 'no level "q"'),
        (Ridge(), {"groups": lambda frame: frame["town"]}, "groups"),
        (Ridge(), {"y": lambda frame: frame["y"].compute()}, "y must be a Dask series"),
        (Ridge(), {"y": lambda frame: frame["y"].repartition(npartitions=2)}, "6 partitions, but y has 2"),
        (Ridge(), {"y": lambda frame: frame["y"][frame["flag"]]}, "same rows in each partition"),
        (Ridge(), {"y": lambda frame: frame["gappy"]}, r"partitions\[\d\]: y has \d+ gap"),
        (Ridge(), {"sample_weight": lambda frame: frame["x"]}, "negative"),
        (Ridge(), {"sample_weight": lambda frame: frame["w"] * 0}, "Every weight is zero"),
        (Ridge(), {"X": lambda frame: frame[["x"]] * np.inf}, "infinite"),
        (Ridge(), {"X": lambda frame: frame[["x"]] * 1e200}, "too large"),
        (Ridge(missing="drop"), {"X": lambda frame: frame[["x"]] * np.nan}, "Every row has a gap"),
        (LogisticRidge(), {"y": lambda frame: frame["x"] > 99}, "only one class"),
        (LinearRegression(max_levels=None), {"X": lambda frame: frame[["x", "y"]].astype(str)}, "fewer rows"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(model, change, message):
    frame = split(make_table())
    arguments = {"X": frame[COLUMNS], "y": frame["y"]} | {name: make(frame) for name, make in change.items()}
    with pytest.raises(InputError, match=message):
        model.fit(**arguments)


def test_a_frame_with_no_rows_is_refused():
    frame = split(make_table(), (0, 0, 0))
    with pytest.raises(InputError, match="no rows"):
        Ridge().fit(frame[COLUMNS], frame["y"])


def test_ridge_in_memory_imports_neither_dask_nor_numba():
    code = "import sys, tenfold; tenfold.Ridge(1).fit([[1], [2]], [1, 2]).predict([[3]])"
    code += "; sys.exit(any(name in sys.modules for name in ('dask', 'numba', 'tenfold.partitions')))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_workers_in_other_processes_give_the_same_fits(cluster):
    distributed, table = pytest.importorskip("distributed"), make_table()
    cases = [(LinearRegression(), "y"), (LogisticRidge([1, 10], cv=2), "sold")]
    with dask.config.set(scheduler=cluster.client.get), distributed.get_task_stream(cluster.client) as stream:
        for model, target in cases:
            fitted, expected = fit_both(model, target, table, dd.from_pandas(table, npartitions=3))
            assert_same_fit(fitted, expected)
        assert_allclose(
            fitted.predict_proba(split(table)).compute(), expected.predict_proba(table), atol=1e-8
        )
    assert len({task["worker"] for task in stream.data}) == 2


def test_dask_tells_two_fits_with_the_same_parameters_apart_and_keeps_them_fitted():
    X = np.arange(8.0)[:, None]
    rising, falling = Ridge(1).fit(X, X[:, 0]), Ridge(1).fit(X, -X[:, 0])
    assert dask.base.tokenize(rising) != dask.base.tokenize(falling)
    computed, _ = dask.compute(rising, dask.delayed(0))
    assert_allclose(computed.coef_, rising.coef_)
