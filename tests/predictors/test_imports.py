"""Predicting loads only what the model file needs."""

import pkgutil
import subprocess
import sys
from importlib import import_module

import pytest
from sklearn.model_selection import KFold

import tenfold
from support import mixed_table
from tenfold.store.records import CLASSES
from tenfold.store.tags import ESTIMATOR_TAGS, HOMES

PREDICT = """
import atexit, sys
from tenfold.cli import main
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
main()
"""
FOR_FITTING = {
    "sklearn",
    "matplotlib",
    "scipy.stats",
    "tenfold.estimator",
    "tenfold.models",
    "tenfold.solvers",
}


@pytest.mark.filterwarnings("ignore::tenfold.TenfoldWarning")
@pytest.mark.parametrize(
    ("name", "classes"),
    [
        ("linear", 0),
        ("lasso", 2),
        ("additive", 2),
        ("bayes", 2),
        ("kernel", 0),
        ("forest", 2),
        ("boosting", 2),
        ("neural", 0),
    ],
)
def test_the_command_predicts_without_the_code_that_fits(tmp_path, name, classes):
    X, y = mixed_table(n=120, classes=classes)
    X = X[X.select_dtypes("number").columns].fillna(0).assign(signal=y == "p" if classes else y)
    X["signal"] += X.iloc[::-1, 0].to_numpy() / X.iloc[:, 0].std() / 4
    model = tenfold.fit(X.assign(y=y), "y", models=name, folds=2).model
    assert model.name == name
    tenfold.save(model, tmp_path / "model.tenfold")
    X.head().to_csv(tmp_path / "rows.csv", index=False)
    command = [sys.executable, "-c", PREDICT, "predict", "model.tenfold", "rows.csv"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert len(done.stdout.splitlines()) == 6
    assert "tenfold.predictors" in done.stderr.split()
    assert not FOR_FITTING & set(done.stderr.split())


def test_a_splitter_among_the_settings_opens_in_a_new_process(tmp_path):
    tenfold.save(tenfold.Ridge(cv=KFold(3)).fit(*mixed_table()), tmp_path / "model.tenfold")
    code = "import tenfold; assert tenfold.load('model.tenfold').cv.n_splits == 3"
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=False).returncode == 0


def test_the_table_of_tags_names_the_home_of_every_class():
    for module in pkgutil.walk_packages(tenfold.__path__, "tenfold."):
        if not module.name.endswith("__main__"):
            import_module(module.name)
    own = {
        tag: cls for tag, cls in CLASSES.items() if cls.__module__.startswith("tenfold.") and tag != "finding"
    }
    assert {tag: cls.__module__ for tag, cls in own.items()} == {
        t: m for t, m in HOMES.items() if "splitter." not in t
    }
    assert {tag for tag, cls in own.items() if hasattr(cls, "fit")} == ESTIMATOR_TAGS
