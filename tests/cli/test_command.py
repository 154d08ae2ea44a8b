import io
import json
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from support import ROOT, command, mixed_frame, real_table, shared_path

PENGUINS = ROOT / "examples" / "penguins.csv"


def csv(result):
    assert result.exit_code == 0, result.stderr
    return pd.read_csv(io.StringIO(result.stdout))


@pytest.fixture(scope="module")
def penguins(tmp_path_factory):
    out = tmp_path_factory.mktemp("penguins")
    result = command("fit", PENGUINS, "--target", "species", "--out", out, "--models", "ridge", "--folds", 3)
    assert result.exit_code == 0, result.stderr
    return out, result


def test_fit_prints_its_results_and_writes_four_files(penguins):
    out, result = penguins
    assert sorted(path.name for path in out.iterdir()) == [
        "held_out.csv",
        "model.tenfold",
        "report.html",
        "results.json",
    ]
    assert "The winner is ridge" in result.stdout
    assert "Fitting" in result.stderr
    assert "Fitting" not in result.stdout


def test_predict_writes_a_row_for_each_row(penguins, tmp_path):
    model = penguins[0] / "model.tenfold"
    predicted = csv(command("predict", model, PENGUINS, "--carry", "species"))
    assert predicted.columns.tolist() == ["species", "prediction", "p_Adelie", "p_Chinstrap", "p_Gentoo"]
    assert (predicted["species"] == predicted["prediction"]).mean() > 0.98
    assert command("predict", model, PENGUINS, "--out", tmp_path / "out.csv").stdout == ""
    assert pd.read_csv(tmp_path / "out.csv").equals(predicted.drop(columns="species"))


def test_inspect_describes_a_model_and_a_table(penguins):
    assert 'classification of "species"' in command("inspect", penguins[0] / "model.tenfold").stdout
    assert "344 rows, 8 columns" in command("inspect", PENGUINS).stdout


def test_ames_is_priced_in_dollars_from_the_saved_model(tmp_path):
    ames = shared_path("data/ames.csv")
    words = ["--target", "SalePrice", "--log-target", "--out", tmp_path, "--models", "ridge", "--folds", 5]
    assert 'Left out "Id"' in command("fit", ames, *words).stdout
    predicted, price = (
        csv(command("predict", tmp_path / "model.tenfold", ames)),
        real_table("ames.csv")["SalePrice"],
    )
    assert np.median(np.abs(predicted["prediction"] / price - 1)) < 0.07
    assert price.between(predicted["lower"], predicted["upper"]).mean() > 0.9  # these rows trained the model
    assert 1.2 < np.median(predicted["upper"] / predicted["lower"]) < 1.5


@pytest.mark.parametrize(
    ("name", "target", "identifier"), [("saheart", "chd", "row.names"), ("darwin", "class", "ID")]
)
def test_real_classes_are_predicted_without_their_identifiers(name, target, identifier, tmp_path):
    table = shared_path(f"data/{name}.csv")
    command("fit", table, "--target", target, "--out", tmp_path, "--models", "ridge,forest", "--folds", 3)
    results = json.loads((tmp_path / "results.json").read_text())
    assert identifier not in results["features"]
    assert results["assessment"]["auc"]["estimate"] > 0.72
    assert len(csv(command("predict", tmp_path / "model.tenfold", table))) == results["rows"]


@pytest.mark.parametrize(
    ("change", "words", "message"),
    [
        (lambda frame: frame.rename(columns={"y": "yy"}), [], 'no column "y". Did you mean "yy"?'),
        (lambda frame: None, [], "empty"),
        (lambda frame: frame.assign(y="same"), [], "single class"),
        (lambda frame: frame[:19], [], "At least 20 rows"),
        (
            lambda frame: frame.assign(a=frame["a"].mask(frame.index == 4, np.inf)),
            [],
            '"a" has an infinite value in row 5',
        ),
        (
            lambda frame: frame.assign(y=frame["y"].mask(frame.index == 4, np.inf)),
            [],
            "an infinite value in row 5",
        ),
        (lambda frame: frame, ["--log-target"], "needs a positive target"),
        (lambda frame: frame, ["--models", "forrest"], 'Did you mean "forest"?'),
        (lambda frame: frame, ["--metric", "auc"], "does not suit regression"),
        (lambda frame: frame, ["--test-size", "1.5"], "--test-size must be"),
        (lambda frame: frame, ["--drop", "regoin"], 'Did you mean "region"?'),
        (lambda frame: frame, ["--out", PENGUINS / "out"], "Cannot write to the output folder"),
    ],
)
def test_bad_input_gets_one_message_and_status_2_before_any_work(change, words, message, tmp_path):
    frame = change(mixed_frame())
    (tmp_path / "table.csv").write_text("" if frame is None else frame.to_csv(index=False))
    result = command("fit", tmp_path / "table.csv", "--target", "y", "--out", tmp_path / "out", *words)
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.startswith("error: ")
    assert result.stderr.count("\n") == 1
    assert message in result.stderr
    assert not (tmp_path / "out").exists()


def test_predict_writes_no_csv_under_another_formats_name(penguins, tmp_path):
    result = command("predict", penguins[0] / "model.tenfold", PENGUINS, "--out", tmp_path / "new.xls")
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert "predict does not write .xls" in result.stderr


def test_predict_never_overwrites_its_input(penguins, tmp_path):
    table = tmp_path / "table.csv"
    table.write_bytes(PENGUINS.read_bytes())
    assert command("predict", penguins[0] / "model.tenfold", table, "--out", table).exit_code == 2
    assert table.read_bytes() == PENGUINS.read_bytes()


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_stops_a_run_and_leaves_earlier_outputs_whole(tmp_path):
    mixed_frame(n=15_000).to_csv(tmp_path / "table.csv", index=False)
    (tmp_path / "results.json").write_text("earlier")
    words = [
        sys.executable,
        "-m",
        "tenfold",
        "fit",
        tmp_path / "table.csv",
        "--target",
        "y",
        "--out",
        tmp_path,
    ]

    def listen():  # a process started in the background inherits an ignored SIGINT
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, preexec_fn=listen) as process:
        assert any(line.startswith("Fitting") for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert process.stderr.read().split()[-1] == "interrupted"
    assert process.returncode == 130
    assert sorted(path.name for path in tmp_path.iterdir()) == ["results.json", "table.csv"]
    assert (tmp_path / "results.json").read_text() == "earlier"


def test_importing_and_help_load_no_heavy_library():
    script = (
        "import sys, tenfold, tenfold.cli\n"
        "tenfold.cli.app(['fit', '--help'], standalone_mode=False)\n"
        "print([name for name in ('numpy', 'pandas', 'numba', 'sklearn', 'matplotlib') if name in sys.modules])"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert "--target" in printed
    assert printed.endswith("[]\n")


def test_inspecting_a_table_loads_no_estimator(tmp_path):
    (table := tmp_path / "table.csv").write_text("height,mass\n1,2\n3,4\n")
    script = (
        "import sys, tenfold.cli\n"
        "tenfold.cli.app(['inspect', sys.argv[1]], standalone_mode=False)\n"
        "print([name for name in ('numba', 'sklearn', 'matplotlib') if name in sys.modules])"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, table], text=True)
    assert "height" in printed
    assert printed.endswith("[]\n")


def test_fit_never_overwrites_its_inputs(tmp_path):
    table = tmp_path / "held_out.csv"
    table.write_bytes(PENGUINS.read_bytes())
    for inputs in ([table], [PENGUINS, "--test", table]):
        result = command("fit", *inputs, "--target", "species", "--models", "baseline", "--out", tmp_path)
        assert result.exit_code == 2
        assert "would overwrite the input" in result.stderr
    assert table.read_bytes() == PENGUINS.read_bytes()


def test_a_repeated_models_flag_adds_to_the_list(tmp_path):
    words = ["--target", "body_mass_g", "--folds", 2, "--out", tmp_path]
    command("fit", PENGUINS, *words, "--models", "ridge", "--models", "baseline")
    assert json.loads((tmp_path / "results.json").read_text())["winner"] == "ridge"
