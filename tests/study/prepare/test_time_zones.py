"""The main job's time keeps its zone and its local clock."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import tenfold
from tenfold.api.apply import predict_batches
from tenfold.data.convert import to_table
from tenfold.data.read.settings import Overrides
from tenfold.data.zones import Zone
from tenfold.findings import collecting

BERLIN, WRITTEN = Zone("Europe/Berlin"), Zone(offsets=(3600, 7200))


@pytest.fixture(scope="module")
def series():
    rng = np.random.default_rng(0)
    t = pd.date_range("2024-03-01", periods=300, freq="5h", tz="Europe/Berlin")
    x = rng.normal(size=len(t))
    return pd.DataFrame({"t": t, "x": x, "y": x + np.arange(len(t)) / 5 + rng.normal(size=len(t)).cumsum()})


def without_zone(frame):
    return frame.assign(t=frame["t"].dt.tz_localize(None))


def clock_of(frame):
    return to_table(without_zone(frame)).values[:, 0]


def fit(table, **options):
    with collecting():
        return tenfold.fit(table, target="y", models=["ridge"], **options)


@pytest.fixture
def prepared_for(monkeypatch):
    """What `fit` hands to the stages that follow the preparation."""
    seen = []

    def stop(prepared, progress):
        seen.append(prepared)
        raise InterruptedError

    def prepare(table, **options):
        with pytest.raises(InterruptedError):
            fit(table, **options)
        return seen.pop()

    monkeypatch.setattr("tenfold.api.study.run_study", stop)
    return prepare


@pytest.mark.parametrize(
    ("form", "time", "zone"),
    [
        ("named", "t", BERLIN),
        ("named", None, BERLIN),
        ("index", None, BERLIN),
        ("text", "t", WRITTEN),
        ("text", None, WRITTEN),
        ("file", "t", WRITTEN),
        ("file", None, WRITTEN),
    ],
)
def test_the_time_becomes_a_feature_with_its_clock_also_in_a_test_table(
    prepared_for, series, form, time, zone, tmp_path
):
    train, test = series[:250], series[250:]
    table = {"named": train, "index": train.set_index("t"), "text": train.astype({"t": str})}.get(form)
    if table is None:
        train.to_csv(table := tmp_path / "train.csv", index=False)
    prepared = prepared_for(
        table, time=time, test=without_zone(test), drop=["t"] if (form, time) == ("text", None) else []
    )
    for rows, frame in ((prepared.sample, train), (prepared.test.rows, test)):
        wider = prepared.with_time(rows.take(slice(None, None, -1))).table
        assert wider.schema.zones == {"t": zone}
        assert_array_equal(wider.local(len(wider.schema) - 1), clock_of(frame)[::-1])


def test_a_bare_series_keeps_its_clock(prepared_for, series):
    table = prepared_for(series[["t", "y"]].astype({"t": str}), time="t").sample.table
    assert table.schema.zones == {"t": WRITTEN}
    assert_array_equal(table.local(0), clock_of(series))


def test_a_file_with_changing_offsets_is_fitted_reported_and_predicted_as_its_frame(series, tmp_path):
    series.to_csv(path := tmp_path / "table.csv", index=False)
    frame = tenfold.read_table(path)
    expected = fit(frame, time="none").model.predict(frame)
    fit(path, time="none", out=tmp_path / "out")
    model = tenfold.load(tmp_path / "out" / "model.tenfold")
    assert model.winner.schema.zones == {"t": WRITTEN}
    assert_array_equal(model.predict(series), expected)
    predicted = pd.concat(predict_batches(model, str(path), 0.9, ["t"], Overrides()))
    assert_array_equal(predicted["prediction"], expected)
    assert predicted["t"].tolist() == series["t"].astype(str).tolist()
