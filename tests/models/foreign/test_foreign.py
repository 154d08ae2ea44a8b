"""Other libraries' estimators get the weights, the caller's configuration and one thread."""

import threading

import numpy as np
import pandas as pd
import pytest
import sklearn
import threadpoolctl
from numpy.testing import assert_allclose
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import AdaBoostRegressor, StackingRegressor, VotingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import tenfold
from tenfold.models.foreign.estimators import ForeignClassifier, ForeignRegressor
from tenfold.runtime import parallel

# x says nothing of y, and the ones weigh nine times as much as the zeros, so the right prediction is 0.9.
X = pd.DataFrame({"x": np.random.default_rng(0).normal(size=200).repeat(2)})
Y = np.tile([0, 1], 200)
WEIGHTS = 1.0 + 8 * Y


def scaled(model):
    return make_pipeline(StandardScaler(), model)


@pytest.fixture(params=[False, True], ids=["plain", "routing"])
def routing(request):
    with sklearn.config_context(enable_metadata_routing=request.param):
        yield


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "model",
    [
        LinearSVC(),
        scaled(LinearSVC()),
        scaled(scaled(LinearSVC())),
        GridSearchCV(scaled(LinearSVC()), {"linearsvc__C": [1.0]}, cv=2),
        OneVsRestClassifier(scaled(LinearSVC())),
        OneVsRestClassifier(LogisticRegression()),
    ],
)
def test_probabilities_follow_the_weights(model, routing):
    chances = ForeignClassifier(model).fit(X, Y, WEIGHTS).predict_proba(X)
    assert chances[:, 1].mean() == pytest.approx(0.9, abs=0.015)


@pytest.mark.parametrize(
    "model",
    [
        scaled(Ridge()),
        scaled(tenfold.Ridge(1.0)),
        VotingRegressor([("a", Ridge()), ("b", scaled(Ridge())), ("c", "drop")]),
        StackingRegressor([("a", Ridge()), ("b", scaled(Ridge()))]),
        StackingRegressor([("a", Ridge())], scaled(Ridge())),
        TransformedTargetRegressor(),
        scaled(TransformedTargetRegressor(scaled(Ridge()), transformer=StandardScaler())),
    ],
)
def test_weights_reach_every_model_inside_an_estimator(model, routing):
    before = repr(model)
    assert ForeignRegressor(model).fit(X, Y, WEIGHTS).predict(X).mean() == pytest.approx(0.9, abs=0.005)
    assert repr(model) == before


def test_an_estimator_that_cannot_route_still_gets_the_weights(routing):
    model = AdaBoostRegressor(Ridge(), n_estimators=1)
    assert ForeignRegressor(model).fit(X, Y, WEIGHTS).predict(X).mean() == pytest.approx(0.9, abs=0.05)


def test_the_users_own_requests_are_followed():
    with sklearn.config_context(enable_metadata_routing=True):
        steps = (each.set_fit_request(sample_weight=True) for each in (StandardScaler(), Ridge()))
        fitted = ForeignRegressor(make_pipeline(*steps)).fit(Y[:, None], Y, WEIGHTS)
    assert_allclose(fitted.estimator_[0].mean_, 0.9)


def test_the_part_that_takes_no_weights_is_named(routing):
    with pytest.raises(tenfold.InputError, match="KNeighborsRegressor does not take weights"):
        ForeignRegressor(VotingRegressor([("a", scaled(KNeighborsRegressor()))])).fit(X, Y, WEIGHTS)
    with pytest.raises(tenfold.InputError, match="KNeighborsClassifier does not take weights"):
        ForeignClassifier(OneVsOneClassifier(scaled(KNeighborsClassifier()))).fit(X, Y, WEIGHTS)


def test_the_main_job_fits_a_weighted_ensemble_on_threads(routing):
    model = VotingRegressor([("a", Ridge()), ("b", scaled(Ridge()))])
    table = X.assign(y=Y + 3 * X["x"], x=X["x"] + np.arange(400) * 1e-6, w=WEIGHTS + 0.5 * Y)
    study = tenfold.fit(table, "y", weights="w", models={"vote": model}, folds=3, jobs=2)
    assert study.model.predict(pd.DataFrame({"x": [0.0]}))[0] == pytest.approx(9.5 / 10.5, abs=0.01)


def test_tasks_run_under_the_callers_configuration():
    with sklearn.config_context(working_memory=7, transform_output="pandas"):
        assert parallel.run_tasks(lambda _: sklearn.get_config(), range(4), 2) == [sklearn.get_config()] * 4


class PerThreadLibrary(threading.local):
    """Stands for MKL or OpenMP, whose limit holds only in the thread that set it."""

    filepath = prefix = internal_api = "per-thread"
    num_threads = 8

    def __init__(self, user_api):
        self.user_api = user_api

    def set_num_threads(self, count):
        self.num_threads = count

    def info(self, **_):
        return {name: getattr(self, name) for name in ("filepath", "prefix", "user_api", "num_threads")}


@pytest.mark.parametrize("kind", ["blas", "openmp"])
def test_each_task_gets_one_thread_of_a_library_whose_limit_is_per_thread(kind, monkeypatch):
    library, controller = PerThreadLibrary(kind), threadpoolctl.ThreadpoolController()
    controller.lib_controllers.append(library)
    monkeypatch.setattr(parallel, "_libraries", lambda _: controller)
    assert parallel.run_tasks(lambda _: library.num_threads, range(4), 2) == [1] * 4
    assert library.num_threads == 8
