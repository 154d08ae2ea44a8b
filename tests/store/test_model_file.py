import io
import json
import os
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, RepeatedKFold

import tenfold
from support import mixed_frame, mixed_table
from tenfold import ModelFileError
from tenfold.store import archive


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A study's ridge, whose intervals bring a forest along."""
    path = tmp_path_factory.mktemp("model") / "model.tenfold"
    tenfold.save(tenfold.fit(mixed_frame(), "y", models="ridge", folds=3).model, path)
    return path


def rewritten(path, folder, changes):
    copy = folder / "changed.tenfold"
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(copy, "w") as target:
        for name in source.namelist():
            target.writestr(name, changes[name](source.read(name)) if name in changes else source.read(name))
    return copy


def on_array(change):
    def rewrite(data):
        stream = io.BytesIO()
        np.save(stream, change(np.load(io.BytesIO(data))))
        return stream.getvalue()

    return rewrite


def test_the_same_model_gives_the_same_bytes(saved, tmp_path):
    tenfold.save(tenfold.load(saved), tmp_path / "again.tenfold")
    assert (tmp_path / "again.tenfold").read_bytes() == saved.read_bytes()


@pytest.mark.parametrize("share", [0, 0.1, 0.5, 0.99])
def test_a_truncated_file_is_refused(saved, tmp_path, share):
    data = saved.read_bytes()
    (tmp_path / "cut.tenfold").write_bytes(data[: int(share * len(data))])
    with pytest.raises(ModelFileError, match="truncated"):
        tenfold.load(tmp_path / "cut.tenfold")


def test_a_foreign_zip_and_an_absent_file_are_refused(tmp_path):
    np.savez(tmp_path / "other.npz", a=1)
    with pytest.raises(ModelFileError, match="not a tenfold model file"):
        tenfold.load(tmp_path / "other.npz")
    with pytest.raises(ModelFileError, match="No such file"):
        tenfold.load(tmp_path / "absent")


def test_a_newer_format_asks_for_an_upgrade(saved, tmp_path):
    newer = {"model.json": lambda data: json.dumps({**json.loads(data), "version": 99})}
    with pytest.raises(ModelFileError, match=r"version 99.*Upgrade"):
        tenfold.load(rewritten(saved, tmp_path, newer))


def test_an_unknown_field_is_named_as_a_newer_tenfolds(saved, tmp_path):
    added = {"model.json": lambda data: data.replace(b'"fields":{', b'"fields":{"later":1,', 1)}
    with pytest.raises(ModelFileError, match=r'"later".*newer tenfold'):
        tenfold.load(rewritten(saved, tmp_path, added))


def test_settings_given_as_a_series_or_a_frame_are_saved(tmp_path):
    X = pd.DataFrame({"a": [1.0, 2, 4, 3], "b": [0.0, 1, 1, 5]})
    mean, covariance = pd.Series({"b": 1.0, "a": 0.5}), X[["b", "a"]].cov()
    model = tenfold.BayesianRegression(prior_mean=mean, prior_covariance=covariance).fit(X, [1, 3, 2, 5])
    tenfold.save(model, tmp_path / "model.tenfold")
    loaded = tenfold.load(tmp_path / "model.tenfold")
    pd.testing.assert_series_equal(loaded.prior_mean, mean)
    pd.testing.assert_frame_equal(loaded.prior_covariance, covariance)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_private_file_stays_private_when_it_is_replaced(saved, tmp_path):
    path = tmp_path / "model.tenfold"
    path.touch(0o600)
    tenfold.save(tenfold.load(saved), path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_an_unknown_type_is_never_imported(saved, tmp_path):
    renamed = {"model.json": lambda data: data.replace(b'"type":"ridge"', b'"type":"collections.Counter"')}
    with pytest.raises(ModelFileError, match="a known type"):
        tenfold.load(rewritten(saved, tmp_path, renamed))


@pytest.mark.parametrize(
    "change",
    [
        lambda array: array[..., None],
        lambda array: np.concatenate([array, array[-1:]]),
        lambda array: array.astype(object),
    ],
    ids=["another dimension", "another length", "pickled"],
)
def test_a_wrong_shape_or_type_of_any_array_is_refused(saved, tmp_path, change):
    with zipfile.ZipFile(saved) as source:
        names = [name for name in source.namelist()[1:] if np.load(io.BytesIO(source.read(name))).size]
    accepted = []
    for name in names:
        try:
            tenfold.load(rewritten(saved, tmp_path, {name: on_array(change)}))
        except ModelFileError:
            continue
        accepted.append(name)
    assert len(names) > 20
    assert accepted == []


def test_a_file_that_unpacks_past_the_limit_is_refused(saved, tmp_path, monkeypatch):
    copy = rewritten(saved, tmp_path, {})
    with zipfile.ZipFile(copy, "a", zipfile.ZIP_DEFLATED) as target:
        target.writestr("padding", bytes(3 << 20))
    monkeypatch.setattr(archive, "MAX_EXPANSION", 1 << 20)
    with pytest.raises(ModelFileError, match="would unpack to 3 MB"):
        tenfold.load(copy)


def test_a_large_model_stays_within_the_limit(saved, tmp_path, monkeypatch):
    model = tenfold.load(saved)
    monkeypatch.setattr(archive, "MAX_EXPANSION", 1 << 10)
    tenfold.save(model, tmp_path / "large.tenfold")
    X = mixed_frame()
    assert_array_equal(tenfold.load(tmp_path / "large.tenfold").predict(X), model.predict(X))


def test_what_cannot_be_saved_is_refused_and_the_earlier_file_stays(tmp_path):
    X, y = mixed_table()
    path = tmp_path / "model.tenfold"
    tenfold.save(tenfold.Ridge(cv=KFold(3)).fit(X, y), path)
    for model, reason in [
        (tenfold.Ridge(), "not fitted"),
        (LinearRegression().fit(X[["a"]], y), "not a tenfold estimator"),
        (tenfold.Ridge(cv=RepeatedKFold(n_repeats=1)).fit(X, y), "its cv is a RepeatedKFold"),
    ]:
        with pytest.raises(ModelFileError, match=reason):
            tenfold.save(model, path)
    assert tenfold.load(path).cv.n_splits == 3
    assert list(tmp_path.iterdir()) == [path]


def test_a_path_and_an_object_in_each_others_place_are_refused():
    model = tenfold.LinearRegression().fit([[0.0], [1.0], [3.0]], [0.0, 2.0, 5.0])
    for call in (lambda: tenfold.save(model, io.BytesIO()), lambda: tenfold.load(io.BytesIO())):
        with pytest.raises(tenfold.InputError, match="as a path"):
            call()
    with pytest.raises(tenfold.InputError, match="read_table"):
        model.predict("new.csv")
