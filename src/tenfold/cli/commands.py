"""The commands and their flags. Each imports what it needs when it runs, so that --help is quick."""

from typing import Annotated, Any

import typer

from tenfold import __version__
from tenfold.cli.guard import guarded
from tenfold.cli.reading import with_reading_flags

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

TablePath = Annotated[str, typer.Argument(metavar="TABLE", help="The table's file, or - for standard input.")]
ModelPath = Annotated[str, typer.Argument(metavar="MODEL", help="A model file, such as model.tenfold.")]
AsJson = Annotated[bool, typer.Option("--json", metavar="", help="Print the result as JSON, for a program.")]
Strict = Annotated[
    bool, typer.Option("--strict", metavar="", help="Exit with status 1 if the verdict is worse, or shifted.")
]


def _option(metavar: str, text: str) -> object:
    return typer.Option(metavar=metavar, help=text)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"tenfold {__version__}")
        raise typer.Exit


@app.callback()
def tenfold(
    version: Annotated[
        bool, typer.Option("--version", metavar="", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Statistical learning for tables: tuned models, honest error estimates, safe model files."""


@app.command()
@with_reading_flags
@guarded
def fit(
    table: TablePath,
    target: Annotated[str, _option("COLUMN", "The column to predict.")],
    out: Annotated[
        str, _option("DIR", "The folder for the report, the model and the results.")
    ] = "tenfold-out",
    models: Annotated[
        list[str] | None, _option("A,B", "The models to compare, such as ridge,forest.")
    ] = None,
    drop: Annotated[list[str] | None, _option("A,B", "Columns to leave out.")] = None,
    keep: Annotated[
        list[str] | None, _option("A,B", "Columns to use even if they look like identifiers.")
    ] = None,
    categorical: Annotated[list[str] | None, _option("A,B", "Columns whose numbers are categories.")] = None,
    task: Annotated[str | None, _option("KIND", "regression or classification.")] = None,
    metric: Annotated[
        str | None, _option("NAME", "rmse, mae, r2, deviance; log_loss, brier, error, auc, cost.")
    ] = None,
    effort: Annotated[str, _option("LEVEL", "How much work to spend: quick, normal or thorough.")] = "normal",
    folds: Annotated[int | None, _option("N", "The number of outer folds; by default 5 or 10.")] = None,
    test: Annotated[str | None, _option("FILE", "Labelled rows to test the winner on.")] = None,
    test_size: Annotated[float | None, _option("SHARE", "The share of rows to set aside as a test.")] = None,
    group: Annotated[str | None, _option("COLUMN", "Keep rows with the same value in one fold.")] = None,
    time: Annotated[
        str | None, _option("COLUMN", "Predict later rows from earlier ones; none keeps folds shuffled.")
    ] = None,
    weights: Annotated[str | None, _option("COLUMN", "The weight of each row.")] = None,
    counts: Annotated[str | None, _option("COLUMN", "How many cases each row stands for.")] = None,
    positive: Annotated[str | None, _option("LEVEL", "Of two classes, the one to detect.")] = None,
    cost: Annotated[str | None, _option("FN:FP", "The costs of a miss and of a false alarm.")] = None,
    log_target: Annotated[
        bool, typer.Option("--log-target", metavar="", help="Model the target's logarithm.")
    ] = False,
    family: Annotated[
        str | None, _option("NAME", "poisson, quasi_poisson, negative_binomial or gamma.")
    ] = None,
    exposure: Annotated[str | None, _option("COLUMN", "Each row's time or number at risk.")] = None,
    order: Annotated[list[str] | None, _option("A,B,C", "The classes, from the lowest.")] = None,
    seed: Annotated[int, _option("N", "The seed of everything random.")] = 0,
    jobs: Annotated[int, _option("N", "The number of threads; -1 is every core.")] = -1,
    scheduler: Annotated[
        str | None, _option("ADDRESS", "Run the fits on a Dask cluster, or on local workers.")
    ] = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Tune and compare models, assess the winner, and write a report and a model file."""
    settings = {**locals(), "models": ",".join(models) if models else None}
    from tenfold.cli import fitting

    fitting.fit(**settings)


@app.command()
@with_reading_flags
@guarded
def predict(
    model: ModelPath,
    table: TablePath,
    out: Annotated[str | None, _option("FILE", "Write here: CSV, or .parquet or .xlsx.")] = None,
    level: Annotated[float, _option("SHARE", "The coverage of the prediction intervals.")] = 0.9,
    carry: Annotated[list[str] | None, _option("A,B", "Columns to copy to the output.")] = None,
    explain: Annotated[int, _option("K", "Add the K columns that contribute most to each prediction.")] = 0,
    *,
    reading: dict[str, Any],
) -> None:
    """Write a prediction for each row, and its interval or its probabilities."""
    from tenfold.cli import predicting

    predicting.predict(model, table, out, level, carry or [], explain, reading)


@app.command()
@with_reading_flags
@guarded
def evaluate(
    model: ModelPath,
    table: TablePath,
    json: AsJson = False,
    strict: Strict = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Score a saved model on new labelled rows, beside the scores that it promised."""
    from tenfold.cli import actions

    if actions.evaluate(model, table, reading, as_json=json) and strict:
        raise typer.Exit(1)


@app.command()
@with_reading_flags
@guarded
def drift(
    model: ModelPath,
    table: TablePath,
    json: AsJson = False,
    strict: Strict = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Compare new rows with a saved model's training rows. They need no target."""
    from tenfold.cli import actions

    if actions.drift(model, table, reading, as_json=json) and strict:
        raise typer.Exit(1)


@app.command()
@with_reading_flags
@guarded
def inspect(
    path: Annotated[str, typer.Argument(metavar="TABLE|MODEL", help="A table or a model file.")],
    *,
    reading: dict[str, Any],
) -> None:
    """Describe a table's columns, or what a model file holds."""
    from tenfold.cli import inspecting

    inspecting.inspect(path, reading)
