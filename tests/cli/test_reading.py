"""The reading flags, and later files read as the training file was."""

import inspect
import io
import json
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import tenfold
from support import command
from tenfold.cli import app
from tenfold.cli.reading import FLAGS
from tenfold.data.read import delimited, parquet
from tenfold.data.read.settings import Overrides

HEADER = "id;Sold On;size;land;zip;paid;price\n"
FAST = ("--models", "ridge", "--folds", 2)


def lines(n=60):
    rng, rows = np.random.default_rng(0), []
    for row in range(n):
        size, land, code, day = rng.integers(1000, 3000) / 1000, row % 3, row // 3 % 2, 1 + row % 28
        price = 9 * size + 4 * land + 3 * code + day / 5 + row % 2 + rng.normal() / 10
        cells = [f"{row:03}", f"{day:02}/04/2024", -200 if row % 10 == 5 else size, ["NA", "DE", "US"][land]]
        cells += [["01234", "98765"][code], ["false", "true"][row % 2], f"{price:.2f}"]
        rows.append(";".join(map(str, cells)).replace(".", ",") + "\n")
    return rows


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("sales")
    (out / "train.csv").write_text(HEADER + "".join(lines()))
    (out / "test.csv").write_text(HEADER.upper() + "".join(lines()[:8]))
    words = ["--target", "PRICE", "--gaps", "-200", "--drop", "id", "--test", out / "test.csv", "--out", out]
    result = command("fit", out / "train.csv", *words, *FAST)
    assert result.exit_code == 0, result.stderr
    return out


def predict(folder, content, *words):
    return CliRunner().invoke(app, ["predict", str(folder / "model.tenfold"), "-", *map(str, words)], content)


def predictions(result):
    assert result.exit_code == 0, result.stderr
    return pd.read_csv(io.StringIO(result.stdout))["prediction"].to_numpy()


@pytest.fixture(scope="module")
def expected(folder):
    frame = tenfold.read_table(folder / "train.csv", gaps=-200)
    return tenfold.load(folder / "model.tenfold").predict(frame)


def test_the_overrides_are_the_same_everywhere():
    names = {field.name for field in fields(Overrides)}
    assert set(FLAGS) == names == set(inspect.signature(tenfold.read_table).parameters) - {"source", "model"}
    assert names <= set(inspect.signature(tenfold.fit).parameters)


def test_guesses_are_findings_and_overrides_repeat_the_run(folder):
    kinds = {finding["kind"] for finding in json.loads((folder / "results.json").read_text())["findings"]}
    assert {"separator", "decimal", "date_order", "gaps"} <= kinds
    overrides = Overrides.of(separator="\t", header=False, day_first=False, gaps=[-200, "no data"])
    assert (
        " ".join(overrides.flags())
        == "--separator tab --header none --month-first --gaps -200 --gaps 'no data'"
    )
    study = tenfold.fit(folder / "train.csv", "price", models="baseline", folds=2, gaps=-200)
    assert study.results.options.flags()[-2:] == ["--gaps", "-200"]


@pytest.mark.parametrize("row", range(6))
def test_one_row_gets_the_prediction_that_it_has_in_the_batch(folder, expected, row):
    assert predictions(predict(folder, HEADER + lines()[row])) == pytest.approx(expected[[row]])


def test_another_program_may_save_the_row_again(folder, expected):
    size = lines()[0].split(";")[2].replace(",", ".")
    text = f"ZIP,sold_on,Size,land,paid,note\n1234,2024-04-01,{size},NA,0,approx 1\n"
    assert predictions(predict(folder, text)) == pytest.approx(expected[:1])


def test_an_empty_column_is_gaps_and_an_empty_row_is_predicted(folder, expected):
    row = lines()[5].replace("-200", "")
    assert predictions(predict(folder, f"{HEADER}{row};;;;;;\n{row};;;;;;\n"))[::2] == pytest.approx(
        expected[[5, 5]]
    )


def test_carried_columns_are_copied_as_written(folder):
    carried = predict(folder, HEADER + lines()[3], "--carry", "id,size,Sold On,land").stdout.splitlines()[1]
    assert carried.startswith(f'003,"{lines()[3].split(";")[2]}",04/04/2024,NA,')


def test_evaluate_and_the_test_file_are_read_as_training_was(folder):
    rmse = json.loads((folder / "results.json").read_text())["assessment"]["rmse"]["estimate"]
    assert rmse < 3  # with -200 as a size, or March for April, it is far larger
    printed = command("evaluate", folder / "model.tenfold", folder / "test.csv").stdout
    assert float(printed.split("rmse")[1].split()[0]) == pytest.approx(rmse, rel=1e-2)


def test_batches_give_the_same_output_and_each_warning_once(folder, monkeypatch):
    rows = lines(400)
    for row, land in [(150, "FR"), (390, "IT")]:
        rows[row] = f"1;01/04/2024;99,5;{land};01234;;1\n"
    text = HEADER + "".join(rows) + "Source: made up\n"
    whole = predict(folder, text)
    monkeypatch.setattr(delimited, "BLOCK", 2000)
    batched = predict(folder, text)
    assert predictions(batched) == pytest.approx(predictions(whole))
    assert sorted(batched.stderr.splitlines()) == sorted(whole.stderr.splitlines())
    assert batched.stderr.count('"FR" and "IT" in "land"') == batched.stderr.count("training range") == 1


def test_a_late_fault_names_its_line_and_leaves_the_output_whole(folder, monkeypatch, tmp_path):
    monkeypatch.setattr(delimited, "BLOCK", 2000)
    out = tmp_path / "out.csv"
    out.write_text("earlier")
    result = predict(
        folder, HEADER + "".join(lines(400)) + "1;01/04/2024;big;DE;01234;true;1\n", "--out", out
    )
    assert (result.exit_code, out.read_text(), list(tmp_path.iterdir())) == (2, "earlier", [out])
    assert '"big" on line 402' in result.stderr


def test_parquet_is_predicted_in_batches(folder, expected, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_CELLS", 1)
    frame = pd.concat([tenfold.read_table(folder / "train.csv", gaps=-200)] * 4, ignore_index=True)
    frame.loc[230, "size"] = 99
    result = predict(folder, frame.astype({"zip": int}).to_parquet())
    assert predictions(result)[:180] == pytest.approx(np.tile(expected, 3))
    assert "the first being row 231" in result.stderr


def test_a_headerless_file_is_named_by_position_at_fit_and_at_predict(tmp_path):
    table, rows = tmp_path / "bare.csv", [line.split(";", 1)[1] for line in lines()]
    table.write_text("".join(rows))
    assert 'from "column_1" to "column_6"' in command("fit", table, "--target", "price").stderr
    assert command("fit", table, "--target", "column_6", "--out", tmp_path, *FAST).exit_code == 0
    first = predictions(predict(tmp_path, "".join(rows)))[:1]
    assert predictions(predict(tmp_path, rows[0])) == pytest.approx(first)
    assert predictions(predict(tmp_path, rows[0].rsplit(";", 1)[0])) == pytest.approx(first)
    assert "the training table had 6" in predict(tmp_path, "1;2\n").stderr


def test_the_training_files_encoding_settles_a_later_file_of_one_row(tmp_path):
    rows = "".join(f"{['Łódź', 'Kraków'][row % 2]},{row % 2 * 9 + row / 100}\n" for row in range(40))
    (tmp_path / "towns.csv").write_bytes(f"town,y\n{rows}".encode("cp1250"))
    words = ["--target", "y", "--encoding", "cp1250", "--out", tmp_path]
    assert command("fit", tmp_path / "towns.csv", *words, *FAST).exit_code == 0
    for encoding in ("cp1250", "utf-8"):
        assert predictions(predict(tmp_path, "town\nŁódź\n".encode(encoding))) < 1


def test_a_dropped_column_may_hold_anything(tmp_path):
    rows = "".join(f"{'approx 1' if row == 9 else row * 7 % 11},{row % 7},{row % 5}.5\n" for row in range(30))
    (tmp_path / "table.csv").write_text("a,b,y\n" + rows)
    words = ["fit", tmp_path / "table.csv", "--target", "y", "--out", tmp_path, "--models", "baseline"]
    assert command(*words).exit_code == 2
    assert command(*words, "--drop", "a").exit_code == 0


def test_inspect_shows_every_guess(folder):
    printed = command("inspect", folder / "train.csv", "--gaps", "-200").stdout
    assert all(
        part in printed for part in ("60 rows", "semicolons", '"-200" as a gap', "2024-04-01 to 2024-04-28")
    )


def test_bare_separators_after_the_last_row_are_reported(folder):
    result = predict(folder, HEADER + lines()[0] + ";;;;;;\n")
    assert len(predictions(result)) == 1
    assert "Left out 1 empty line" in result.stderr


def test_a_spreadsheets_count_of_days_is_the_date(folder, expected):
    result = predict(folder, HEADER + lines()[0].replace("01/04/2024", "45383"))
    assert predictions(result) == pytest.approx(expected[:1])


def test_a_file_read_for_a_model_is_read_as_predict_reads_it(folder, expected):
    model = tenfold.load(folder / "model.tenfold")
    for row in (0, 15):  # an open date, the level "NA", a decimal comma, and then the marker of a gap
        text = HEADER.upper() + lines()[row].replace("01234", "1234")
        frame = tenfold.read_table(io.StringIO(text), model=model)
        assert model.predict(frame) == pytest.approx(expected[[row]], rel=1e-12)
        assert frame["ID"].tolist() == [f"{row:03}"]
    with pytest.raises(tenfold.InputError, match="fitted tenfold estimator"):
        tenfold.read_table(folder / "train.csv", model=tenfold.Ridge())


def test_a_model_checks_a_frame_that_was_read_without_it(folder, expected):
    model = tenfold.load(folder / "model.tenfold")
    with pytest.warns(tenfold.TenfoldWarning, match="--gaps -200"):
        frame = tenfold.read_table(folder / "train.csv")
    np.testing.assert_array_equal(model.predict(frame), expected)
    alone = tenfold.read_table(io.StringIO(HEADER + lines()[12]), day_first=True)
    with pytest.warns(tenfold.TenfoldWarning) as caught:
        model.predict(alone)
    assert '"NA" was read as a gap' in str(caught[0].message)
