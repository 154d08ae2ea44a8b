"""The files that the main job writes."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tenfold.api.csv_output import write_csv
from tenfold.api.files import save
from tenfold.api.json_output import as_json
from tenfold.arrays import Array
from tenfold.errors import InputError, ModelFileError, printable
from tenfold.estimator.base import findings_frame
from tenfold.findings import notify
from tenfold.numerics.probabilities import decide
from tenfold.predictors.study.model import assessment_frame
from tenfold.report import words
from tenfold.report.page import render
from tenfold.store.atomic import protect_inputs, replacing_text, replacing_together
from tenfold.study.results import HeldOutPredictions, Results

FILES = ("report.html", "model.tenfold", "results.json", "held_out.csv")


def check_writable(folder: str | os.PathLike[str], inputs: Sequence[str | os.PathLike[str]]) -> None:
    """Fail now, and not after the work, if the outputs could not be written. Nothing is left behind."""
    path = Path(os.path.expanduser(folder)).absolute()
    for name in FILES:
        protect_inputs(path / name, inputs)
    try:
        existing = next(each for each in (path, *path.parents) if os.path.lexists(each))
        with tempfile.TemporaryDirectory(dir=existing) as trial:
            Path(trial, path.name or "out").mkdir()
        for name in FILES:
            if (path / name).is_dir():
                raise IsADirectoryError(0, f"{name} there is a folder")
    except OSError as error:
        raise InputError(
            f"Cannot write to the output folder {printable(folder)}: {error.strerror}. Choose another --out."
        ) from None


def write_outputs(results: Results, folder: str | os.PathLike[str]) -> None:
    """Write all four files under temporary names, and only then rename them."""
    path = Path(os.path.expanduser(folder))
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot create the output folder {printable(folder)}: {error.strerror}.") from None
    report, model, summary, held_out = (path / name for name in FILES)
    page = render(results)
    refusal = None
    with replacing_together():
        with replacing_text(report) as stream:
            stream.write(page)
        with replacing_text(summary) as stream:
            stream.write(as_json(results_record(results)) + "\n")
        with replacing_text(held_out) as stream:
            write_csv(held_out_frame(results), stream)
        try:
            save(results.model, model)
        except ModelFileError as error:
            refusal = error
    if refusal is not None:
        notify("not_saved", f"{model.name} was not written{_set_aside(model)}. {refusal}")


def _set_aside(model: Path) -> str:
    """Rename an earlier run's model, which would pass for the one that the new report describes, and say so."""
    if not model.is_file():
        return ""
    earlier = model.with_suffix(".earlier.tenfold")
    try:
        model.replace(earlier)
    except OSError as error:
        raise InputError(f"Cannot rename the earlier {printable(model)}: {error.strerror}.") from None
    return f", and an earlier run's is now {earlier.name}"


def results_record(results: Results) -> dict[str, Any]:
    scope, subjects = results.scope, results.scope.subjects
    return {
        "task": results.target.task,
        "target": results.target.name,
        "rows": len(results.sample),
        "test_rows": 0 if results.tested is None else len(results.tested.rows),
        "features": list(results.sample.table.schema.names),
        "metric": results.metric,
        "winner": results.winner,
        "leaderboard": results.leaderboard.reset_index().to_dict("records"),
        "blend_weights": results.blend_weights,
        "assessment": assessment_frame(results.assessment).to_dict("index"),
        "headline": words.headline(results),
        "scope": {
            "kind": scope.kind,
            "words": scope.words(),
            "group": scope.group,
            "time": scope.time,
            "ahead": scope.ahead or None,
        },
        "new_subjects": subjects
        and {
            "column": subjects.column,
            "subjects": subjects.count,
            "assessment": assessment_frame(subjects.assessment).to_dict("index"),
        },
        "findings": findings_frame(results.findings).to_dict("records"),
        "versions": words.versions(),
        "seed": results.options.seed,
    }


def held_out_frame(results: Results) -> pd.DataFrame:
    """A line for each row used, in the table's order, then those of a test file. Rows count from 1.

    `fold` is a number, "validation" or "test", or "train" for a row that was never held out.
    """
    compared, tested, sample = results.compared, results.tested, results.sample
    parts = [_predicted(results, compared, compared.held_out.folds + 1 if results.by_folds else "validation")]
    if tested is not None and results.test_source is None:
        parts.append(_predicted(results, tested, "test"))
    never = ~np.isin(sample.rows + 1, np.concatenate([part["row"] for part in parts]))
    if never.any():
        parts.append(_lines(results, sample.rows[never], "train", sample.y[never]))
    frame = pd.concat(parts).sort_values("row")
    if tested is not None and results.test_source is not None:
        frame = pd.concat([frame, _predicted(results, tested, "test")])
    return frame.reset_index(drop=True)


def _lines(results: Results, rows: Array, fold: Any, y: Array) -> pd.DataFrame:
    return pd.DataFrame({"row": rows + 1, "fold": fold, "actual": _actual(results, y)})


def _predicted(results: Results, scored: HeldOutPredictions, fold: Any) -> pd.DataFrame:
    target, lines = results.target, _lines(results, scored.rows.rows, fold, scored.rows.y)
    if target.classes is None:
        logs = {"log_prediction": scored.predictions} if target.log else {}
        return lines.assign(prediction=scored.in_units, **logs)
    chances = {f"p_{label}": scored.predictions[:, index] for index, label in enumerate(target.labels)}
    return lines.assign(prediction=_actual(results, decide(scored.predictions, target.costs)), **chances)


def _actual(results: Results, y: Array) -> Array:
    target = results.target
    if target.classes is not None:
        return target.classes.astype(object)[y]
    # exp(log(x)) is off in its last digits; 13 digits restore the number that was written.
    return np.array([float(f"{value:.13g}") for value in np.exp(y)]) if target.log else y
