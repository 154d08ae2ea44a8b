"""What `evaluate` and `drift` do: call the library, and print."""

from typing import Any

import pandas as pd

from tenfold.api import json_output
from tenfold.api.drift import drift_of_file
from tenfold.api.evaluate import evaluate_table
from tenfold.api.files import load
from tenfold.cli.terminal import announce_compiling, say, show
from tenfold.data.read.settings import Overrides
from tenfold.errors import plural, quote
from tenfold.findings import Finding, collecting, relay
from tenfold.interface.summary import format_number
from tenfold.predictors.study.drift import SHIFTED
from tenfold.report import words


def evaluate(model: str, table: str, reading: dict[str, Any], *, as_json: bool) -> bool:
    """Whether the model did worse than it promised, by the metric that chose it."""
    announce_compiling()
    loaded = load(model)
    with collecting() as findings:
        scores, n_rows, coverage = evaluate_table(loaded, table, Overrides.of(**reading))
    relay(findings)
    metric = loaded.winner.metric
    verdict = scores.loc[metric, "verdict"]
    if as_json:
        result = {
            "metric": metric,
            "verdict": verdict,
            "scores": scores.to_dict("index"),
            "coverage": coverage,
        }
        _print_json(loaded, n_rows, result, findings)
    else:
        _show_scores(loaded, scores, n_rows, coverage)
    return bool(verdict == "worse")


def _print_json(model: Any, n_rows: int, result: dict[str, Any], findings: list[Finding]) -> None:
    notes = [{"kind": each.kind, "columns": list(each.columns), "message": each.message} for each in findings]
    print(json_output.as_json({"model": model.name, "rows": n_rows, **result, "findings": notes}))


def _show_scores(loaded: Any, scores: pd.DataFrame, n_rows: int, coverage: float | None) -> None:
    text = scores.drop(columns="verdict").map(format_number)
    say(f"{loaded.name} on {plural(n_rows, 'new row')}, with 95% intervals", "bold")
    say()
    columns = {
        "new rows": text["estimate"],
        "interval": words.interval_text(scores["lower"], scores["upper"]),
        "promised": text["promised_estimate"],
        "promised interval": words.interval_text(scores["promised_lower"], scores["promised_upper"]),
        "verdict": scores["verdict"],
    }
    show(pd.DataFrame(columns))
    say()
    say(words.promise(loaded.winner))
    if coverage is not None:
        say(f"The 90% prediction intervals hold {coverage:.1%} of these rows.")


def drift(model: str, table: str, reading: dict[str, Any], *, as_json: bool) -> bool:
    """Whether a column or the predictions have shifted."""
    announce_compiling()
    loaded = load(model)
    with collecting() as findings:
        verdicts, n_rows = drift_of_file(loaded, table, Overrides.of(**reading))
    relay(findings)
    shifted = verdicts[verdicts["verdict"] == SHIFTED]
    if as_json:
        verdict = SHIFTED if len(shifted) else verdicts["verdict"].iloc[0]
        _print_json(
            loaded,
            n_rows,
            {"verdict": verdict, "columns": verdicts.reset_index().to_dict("records")},
            findings,
        )
        return len(shifted) > 0
    say(f"{plural(n_rows, 'new row')} against the training rows of {loaded.name}", "bold")
    say()
    show(verdicts[["shift", "verdict"]].round(2))
    say()
    for name, reason in verdicts["reason"][verdicts["reason"] != ""].items():
        say(f"{quote(name)}: {reason}.")
    if len(shifted) == 0:
        say("Nothing has clearly shifted.")
    return len(shifted) > 0
