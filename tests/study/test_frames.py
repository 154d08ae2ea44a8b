"""A frame gives the result that its file would."""

import re

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import tenfold
from tenfold.api.evaluate import evaluate_table
from tenfold.api.typed_output import write_parquet, write_workbook
from tenfold.cli.commands import app
from tenfold.data.read.settings import Overrides

pytestmark = pytest.mark.filterwarnings("ignore::tenfold.TenfoldWarning")
FEW = {"models": "linear", "folds": 3}


def written(n=120):
    rng = np.random.default_rng(0)
    share, price, open_ = (
        rng.uniform(0, 50, n).round(1),
        rng.uniform(500, 3000, n).round(2),
        rng.random(n) < 0.5,
    )
    return pd.DataFrame(
        {
            "share": [f"{each}%" for each in share],
            "price": [f"${each:,.2f}" for each in price],
            "day": pd.Series(
                pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=n), "D")
            ).dt.strftime("%d/%m/%Y"),
            "open": np.where(open_, "true", "false"),
            "town": rng.choice(["Ayr", " Ayr", "Oban", "N/A"], n),
            "y": [f"{each:.2f} kg" for each in share + price / 100 + 5 * open_ + rng.normal(size=n)],
        }
    )


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, pa.table])
def test_a_frames_text_is_typed_as_its_files(tmp_path, kind):
    (frame := written()).to_csv(tmp_path / "t.csv", index=False)
    from_file, from_frame = (
        tenfold.fit(tmp_path / "t.csv", "y", **FEW),
        tenfold.fit(kind(frame), "y", test=kind(frame), **FEW),
    )
    pd.testing.assert_frame_equal(from_file.leaderboard, from_frame.leaderboard)
    assert from_frame.assessment.loc["r2", "estimate"] > 0.98
    assert "text_typed" in set(from_frame.findings["kind"])
    expected = from_file.model.predict(tenfold.read_table(tmp_path / "t.csv"))
    tenfold.save(from_frame.model, tmp_path / "m.tenfold")
    model = tenfold.load(tmp_path / "m.tenfold")
    assert_allclose(model.predict(kind(frame)), expected)
    assert_allclose([model.predict(frame[row : row + 1])[0] for row in range(9)], expected[:9])
    assert_allclose(model.predict(tenfold.read_table(tmp_path / "t.csv", model=model)), expected)
    assert evaluate_table(model, frame, Overrides())[0].loc["r2", "estimate"] > 0.98
    pd.testing.assert_frame_equal(frame, written())


def test_codes_categoricals_and_classes_stay_as_given(tmp_path):
    cells = np.resize(["1.5", "1.50", "2.5"], 120)
    frame = written()[["share"]].assign(
        digits=np.resize(["7", "12", "NA", "3"], 120), declared=pd.Categorical(cells), named=cells
    )
    study = tenfold.fit(frame.assign(y=np.random.default_rng(0).permutation(cells)), "y", text="named", **FEW)
    assert study.results.sample.table.schema.kinds == ("number", "category", "category", "category")
    assert list(study.model.classes_) == ["1.5", "1.50", "2.5"]
    written().to_csv(tmp_path / "t.csv", index=False)
    read = tenfold.read_table(tmp_path / "t.csv", text="share")
    assert tenfold.fit(read, "y", keep="share", **FEW).results.sample.table.schema.kinds[0] == "category"


def test_text_that_a_file_would_be_refused_for_stays_text_with_a_warning():
    frame = written().assign(grade=["about 3", *np.resize(["1.5", "2.5"], 119)])
    with pytest.warns(tenfold.TenfoldWarning, match='"grade" is kept as text.*"about 3" on row 1'):
        study = tenfold.fit(frame, "y", **FEW)
    assert study.assessment.loc["r2", "estimate"] > 0.98


@pytest.mark.parametrize("kind", [pa.table, pl.DataFrame])
def test_long_ids_with_a_gap_stay_apart(kind):
    ids = [None, *(2**60 + row % 4 for row in range(1, 80))]
    study = tenfold.fit(
        kind({"id": ids, "y": [row % 4 + row / 1e3 for row in range(80)]}), "y", categorical="id", **FEW
    )
    assert_allclose(study.model.predict(kind({"id": [2**60 + 3, 2**60 + 1, None]}))[:2], [3, 1], atol=0.1)


def test_a_record_batch_is_matched_by_name():
    model = tenfold.LinearRegression().fit(
        pd.DataFrame({"a": [1.0, 2, 3, 5], "b": [0.0, 1, 0, 2]}), [1, 2, 3, 5]
    )
    assert_allclose(model.predict(pa.record_batch({"b": [1.0], "a": [9.0]})), [9])


def test_a_model_remembers_its_durations(tmp_path):
    minutes = np.random.default_rng(0).uniform(10, 90, 60)
    frame = pd.DataFrame({"wait": pd.to_timedelta(minutes, "min"), "y": minutes + np.sin(minutes)})
    study = tenfold.fit(frame, "y", out=tmp_path, **FEW)
    model = tenfold.load(tmp_path / "model.tenfold")
    assert "could not be drawn" not in (tmp_path / "report.html").read_text()
    assert "duration" in str(model.summary())
    assert_allclose(model.predict(frame.astype(object)), study.model.predict(frame))
    for numbers in (pd.DataFrame({"wait": [60]}), np.array([[60.0]])):
        with pytest.raises(tenfold.InputError, match='"wait" held durations in training, but row 1 has'):
            model.predict(numbers)
    with pytest.raises(tenfold.InputError, match='"wait" held plain numbers'):
        tenfold.Ridge().fit(frame[["wait"]].assign(wait=minutes), minutes).predict(frame)
    with pytest.raises(tenfold.InputError, match='"y" held plain numbers'):
        evaluate_table(model, frame.assign(y=frame["wait"]), Overrides())
    assert "in days" in " ".join(tenfold.fit(frame, "wait", **FEW).findings["message"])


def test_the_report_keeps_a_declared_order_of_classes(tmp_path):
    x, order = np.random.default_rng(0).normal(size=(2, 150)), ["low", "middle", "high"]
    frame = pd.DataFrame({"x": x[0], "y": pd.cut(x[0] + x[1] / 2, 3, labels=order)})
    tenfold.fit(frame, "y", out=tmp_path, models="tree")
    page = (tmp_path / "report.html").read_text()
    assert re.findall('<th scope="row">(low|middle|high)<', page) == order
    for title in ("Confusion matrix", "ROC curves", "Partial dependence"):
        figure = page[page.index(f"<b>{title}") :].split("</figure>")[0]
        assert re.findall(r">(low|middle|high)\b", figure)[:3] == order, title


TEXTS = ["=1+1", "007", "<r>x</r>", "http://example.org", "a\x01b", "日本"]


@pytest.mark.parametrize("ending", ["parquet", "xlsx"])
def test_predictions_are_written_by_their_ending_and_text_stays_text(tmp_path, ending):
    rows = pd.DataFrame({"note": TEXTS, "x": np.arange(6.0)})
    model = tenfold.LinearRegression().fit(rows[["x"]], [0, 1, 3, 3, 4, 6])
    tenfold.save(model, tmp_path / "m")
    rows.to_csv(tmp_path / "rows.csv", index=False)
    words = [
        "predict",
        tmp_path / "m",
        tmp_path / "rows.csv",
        "--carry",
        "note",
        "--out",
        (out := tmp_path / f"out.{ending}"),
    ]
    assert CliRunner().invoke(app, list(map(str, words))).exit_code == 0
    found = (
        pd.read_parquet(out)
        if ending == "parquet"
        else pd.read_excel(out, engine="calamine", dtype={"note": str})
    )
    assert list(found["note"]) == TEXTS
    assert_allclose(found["prediction"], model.predict(rows))
    if ending == "xlsx":
        assert {cell.data_type for cell in openpyxl.load_workbook(out).active["A"]} == {"s"}


def test_later_batches_may_fill_a_column_and_a_sheet_refuses_what_it_cannot_hold(tmp_path):
    with open(tmp_path / "out", "wb") as stream:
        write_parquet([pd.DataFrame({"a": [None]}), pd.DataFrame({"a": ["x"]})], stream)
    assert pd.read_parquet(tmp_path / "out")["a"].iloc[1] == "x"
    for frame, message in [
        (pd.DataFrame({"a": ["x" * 40_000]}), 'row 1 of "a"'),
        (pd.DataFrame({"a": np.zeros(2**20)}), "1,048,576 rows"),
    ]:
        with open(tmp_path / "out", "wb") as stream, pytest.raises(tenfold.InputError, match=message):
            write_workbook([frame], stream)


def test_a_model_of_a_file_takes_the_dates_that_pandas_leaves_as_text(tmp_path):
    frame = written()[["day", "share"]].assign(y=np.arange(120) % 17 + 0.5)
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    model = tenfold.fit(path, "y", time="none", **FEW).model
    expected = model.predict(tenfold.read_table(path))
    assert_allclose(model.predict(pd.read_csv(path)), expected)
    assert_allclose([model.predict(frame[row : row + 1])[0] for row in range(9)], expected[:9])


@pytest.mark.parametrize("write", [pd.DataFrame.to_csv, pd.DataFrame.to_parquet])
def test_a_files_durations_cannot_stand_for_a_target_of_numbers(tmp_path, write):
    frame = pd.DataFrame({"x": np.arange(40.0), "y": np.arange(40) % 13 * 100})
    write(frame.assign(y=pd.to_timedelta(frame["y"], unit="min")), tmp_path / "later", index=False)
    with pytest.raises(tenfold.InputError, match='"y" held numbers in training'):
        tenfold.fit(frame, "y", test=tmp_path / "later", **FEW)


def test_no_output_is_written_into_a_folder_of_parts(tmp_path):
    (parts := tmp_path / "parts").mkdir()
    pd.DataFrame({"x": np.arange(40.0), "y": np.arange(40) % 13}).to_parquet(parts / "a.parquet")
    with pytest.raises(tenfold.InputError, match="inside the input folder"):
        tenfold.fit(parts, "y", out=parts / "out", **FEW)
    tenfold.save(tenfold.fit(parts, "y", **FEW).model, model := tmp_path / "m.tenfold")
    result = CliRunner().invoke(app, ["predict", str(model), str(parts), "--out", str(parts / "a.parquet")])
    assert result.exit_code == 2
    assert [each.name for each in parts.iterdir()] == ["a.parquet"]
    assert list(tenfold.read_table(parts)) == ["x", "y"]
