"""A study's model file holds no training row, whichever candidate wins."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import tenfold
from tenfold.findings import collecting
from tenfold.study.compare.families import FAMILIES


def table(kind, classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 60) if kind == "wide" else (120, 12))
    if kind == "wide":
        X += 2 * X[:, :1]
    if kind == "repeated":
        X = np.round(2 * X)[np.arange(120) % 60]
    signal = X[:, 0] + 0.1 * rng.normal(size=len(X))
    return pd.DataFrame(X).add_prefix("x").assign(y=np.where(signal > 0, "a", "b") if classes else signal)


def holds_rows(model, frame, path):
    """Whether an array holds a row, as it is, standardised or as a kernel sees it."""
    with collecting():
        tenfold.save(model, path)
    with zipfile.ZipFile(path) as archive:
        arrays = [np.load(io.BytesIO(archive.read(name))) for name in archive.namelist() if ".npy" in name]
    X = frame.drop(columns="y").to_numpy()
    forms = [X, X - X.mean(axis=0), (X - X.mean(axis=0)) / X.std(axis=0)]
    if isinstance(estimator := model.estimator, tenfold.KernelRidge | tenfold.KernelLogistic):
        forms.append(estimator._model.predictor.basis.space.points(estimator._table(frame)))
    for array in (each for each in arrays if each.dtype.kind in "fiu"):
        for flat in (np.nan_to_num(each.ravel().astype(float)).clip(-1e9, 1e9) for each in (array, array.T)):
            if len(flat) >= X.shape[1]:
                runs = np.lib.stride_tricks.sliding_window_view(flat, X.shape[1])
                if cdist(runs, np.vstack(forms), "chebyshev").min() < 1e-4:
                    return True
        # A basis of a wide table's rows holds no row as it stands, and yet spans them all.
        for basis in (array, array.T) if array.ndim == 2 else ():
            if len(X) - 1 <= len(basis) <= len(X) + 1 < basis.shape[1] == X.shape[1]:
                for form in forms:
                    if np.allclose(form @ np.linalg.pinv(basis) @ basis, form, atol=1e-6):
                        pytest.fail("An array spans the training rows.")
    return False


@pytest.mark.parametrize("kind", ["tall", "wide", "repeated"])
@pytest.mark.parametrize(
    ("name", "classes"),
    [
        (name, classes)
        for name, family in FAMILIES.items()
        for classes, estimator in enumerate([family.regressor, family.classifier])
        if estimator and name != "blend"
    ],
)
def test_no_named_candidate_saves_a_row(name, classes, kind, tmp_path):
    frame, order = table(kind, classes), "a,b" if name == "ordinal" else None
    if name == "glm":
        frame["y"] = np.exp(frame["x0"] / frame["x0"].std())
    with collecting():
        study = tenfold.fit(frame, "y", models=name, folds=2, order=order)
    assert study.model.name == name
    assert not holds_rows(study.model, frame, tmp_path / "model")


def test_nor_does_a_blend_of_those_that_could(tmp_path):
    frame = table("wide", False)
    frame["y"] += 3 * np.sign(frame["y"])  # so that the members err in different ways
    for models in ("ridge,kernel,blend", "ridge,bayes,tree,blend"):
        with collecting():
            study = tenfold.fit(frame, "y", models=models, folds=2)
        assert study.model.name == "blend"
        assert not holds_rows(study.model, frame, tmp_path / "model")


def test_a_wide_bayesian_fit_says_what_it_holds_and_what_a_study_dropped(tmp_path):
    frame = table("wide", False)
    with collecting():
        study = tenfold.fit(frame, "y", models="bayes", folds=2)
    with pytest.warns(tenfold.TenfoldWarning, match="contains training rows"):
        tenfold.save(study.models["bayes"], tmp_path / "model")
    with pytest.raises(tenfold.InputError, match="keeps no posterior"):
        study.model.estimator.predict_interval(frame)
    with pytest.raises(tenfold.InputError, match="keeps no totals"):
        study.model.estimator.partial_fit(frame, frame["y"])


def test_the_search_finds_the_rows_of_a_standard_kernel_fit(tmp_path):
    frame = table("tall", False)
    with collecting():
        study = tenfold.fit(frame, "y", models={"own": tenfold.KernelRidge()}, folds=2)
    assert holds_rows(study.model, frame, tmp_path / "model")
    with pytest.warns(tenfold.TenfoldWarning, match="contains training rows"):
        tenfold.save(study.model, tmp_path / "model")
