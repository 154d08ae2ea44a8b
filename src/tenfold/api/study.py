"""The main job, as a function."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, cast

import pandas as pd
from pandas.api.types import is_list_like

from tenfold.api.outputs import check_writable, held_out_frame, write_outputs
from tenfold.api.tables import is_path, labelled_request, open_table
from tenfold.data.columns import level_name
from tenfold.data.convert import column_names, match_table
from tenfold.data.names import find_column
from tenfold.data.read.frame_text import type_text
from tenfold.data.read.settings import Overrides, Request
from tenfold.errors import InputError, InputTypeError
from tenfold.estimator.base import Estimator, findings_frame
from tenfold.findings import collecting, relay
from tenfold.interface.settings import as_list, check_costs
from tenfold.interface.summary import Summary
from tenfold.predictors.study.model import ClassificationModel, RegressionModel, assessment_frame
from tenfold.report import words
from tenfold.report.page import render
from tenfold.resampling.scores import REGRESSION_METRICS
from tenfold.runtime.cluster import connected
from tenfold.runtime.parallel import blas_threads
from tenfold.store.atomic import replacing_text
from tenfold.study.assess.inference import shown_models
from tenfold.study.compare.candidates import check_models
from tenfold.study.compare.fitting import Progress
from tenfold.study.options import Options, as_names
from tenfold.study.prepare.rows import Prepared, SeparateTest, check_apart, prepare, prepare_new
from tenfold.study.prepare.target import MOST_NUMBERED_CLASSES
from tenfold.study.results import Results
from tenfold.study.run import run_study

Names = str | Sequence[str] | None


class Study:
    """What `tenfold.fit` found."""

    def __init__(self, results: Results) -> None:
        self._results = results

    @property
    def results(self) -> Results:
        """Internal. All that the report and the command print from."""
        return self._results

    @property
    def leaderboard(self) -> pd.DataFrame:
        """Each model's `score` with `lower` and `upper`, best first; its paired `difference` from the
        winner with `difference_lower` and `difference_upper`; and whether that is a `tie`."""
        return self._results.leaderboard.copy()

    @property
    def assessment(self) -> pd.DataFrame:
        """What to expect of the winner on new rows: `estimate`, `lower` and `upper`, by metric."""
        return assessment_frame(self._results.assessment)

    @property
    def scope(self) -> str:
        """Which new rows the assessment is for: rows like these, new groups, or later rows and how far ahead."""
        return self._results.scope.words()

    @property
    def new_subjects(self) -> pd.DataFrame | None:
        """Where subjects repeat, the same as `assessment` for rows of a new one. Otherwise None."""
        subjects = self._results.scope.subjects
        return None if subjects is None else assessment_frame(subjects.assessment)

    @property
    def findings(self) -> pd.DataFrame:
        """What was left out, guessed or suspected: `kind`, `columns` and `message`."""
        return findings_frame(self._results.findings)

    @property
    def held_out(self) -> pd.DataFrame:
        """Each row's fold and the winner's held-out prediction, as in held_out.csv."""
        return held_out_frame(self._results)

    @property
    def winner(self) -> str:
        """The name of the model with the best score."""
        return self._results.winner

    @property
    def model(self) -> RegressionModel | ClassificationModel:
        """The winner, ready to predict in the target's own units and to be saved."""
        return self._results.model

    @property
    def models(self) -> dict[str, Estimator[Any]]:
        """Every model's fitted estimator, by name. With `log_target`, they predict the logarithm.

        Where filled gaps, pooled levels or weights would make a candidate's tests wrong, this is a second fit,
        set up for tests, as in the report. `model` is always the fit that was scored.
        """
        return dict(self._shown_models)

    @cached_property
    def _shown_models(self) -> dict[str, Estimator[Any]]:
        return shown_models(self._results)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the report, as one HTML file that works offline."""
        page = render(self._results)
        with replacing_text(path) as stream:
            stream.write(page)

    def summary(self) -> Summary:
        """The findings, the leaderboard and the headline."""
        results = self._results
        return Summary.of(
            words.rows_used(results),
            words.split(results),
            *(f"{finding.kind}: {finding.message}" for finding in results.findings),
            words.leaderboard_table(results),
            " ".join([words.headline(results), *words.alternatives(results)]),
            self.assessment,
        )

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def fit(
    table: Any,
    target: str,
    *,
    out: str | os.PathLike[str] | None = None,
    models: Names | Mapping[str, Any] = None,
    drop: Names = None,
    keep: Names = None,
    categorical: Names = None,
    task: str | None = None,
    metric: str | None = None,
    effort: str = "normal",
    folds: int | None = None,
    test: Any = None,
    test_size: float | None = None,
    group: str | None = None,
    time: str | None = None,
    weights: str | None = None,
    counts: str | None = None,
    positive: Any = None,
    cost: str | tuple[float, float] | None = None,
    log_target: bool = False,
    family: str | None = None,
    exposure: str | None = None,
    order: Any = None,
    seed: int = 0,
    jobs: int = -1,
    scheduler: Any = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header: int | bool | str | None = None,
    day_first: bool | None = None,
    gaps: str | float | Sequence[str | float] | None = None,
    text: Names = None,
    progress: Progress | None = None,
) -> Study:
    """Tune and compare models on a table, and say how well the winner will predict.

    Parameters
    ----------
    table : path, or a pandas, polars or Arrow frame
    target : str
        The column to predict.
    out : path, optional
        A folder for report.html, model.tenfold, results.json and held_out.csv.
    models : names, or a dict of name to any scikit-learn estimator
        The candidates. The baseline is always one.
    drop, keep, categorical : names
        Columns to leave out; to use even if they look like identifiers; to take as categories.
    task : "regression" or "classification"
        By default, text and up to ten distinct whole numbers are classes, unless they thin out as counts do.
    metric : str
        What to rank and tune by: "rmse", "mae" or "r2"; "log_loss", "brier", "error", "auc" or "cost".
    effort : "quick", "normal" or "thorough"
        How much work to spend. It follows the table's shape and held-out scores, and never the clock.
    folds : int, optional
        The number of outer folds: five, or ten with `effort="thorough"`, with `models`, or in time order.
    test, test_size : path or frame; share
        Rows that the winner meets only once, for the headline.
    group, time : str
        A column whose rows stay together; one that orders the rows in time. By default a date orders them
        if errors are correlated along it, and `time="none"` turns that off.
    weights, counts : str
        A column of relative weights; one that says how many cases each row stands for.
    positive, cost : class; "FN:FP" or a pair
        For two classes: the class to detect, and the costs of a miss and of a false alarm.
    log_target : bool
        Model the target's logarithm, and predict its mean in the original units.
    family : "poisson", "quasi_poisson", "negative_binomial" or "gamma"
        For counts or positive amounts. Candidates are ranked by its deviance, and predict nothing negative.
    exposure : str
        The column of each row's time or number at risk, to which the mean is in proportion. It implies "poisson".
    order : classes
        Every class, from the lowest. An ordered `Categorical` or numbers have theirs already.
    seed, jobs : int
        The result depends on the seed, and not on the number of threads.
    scheduler : address, "local" or a Dask client
        Run the fits on a Dask cluster. It needs the extra `dask`, and gives the same results.
    sheet, encoding, separator, decimal, header, day_first, gaps, text : optional
        How to read the file, as in `read_table`; `decimal`, `day_first`, `gaps` and `text` also serve a frame's text.
        The model remembers what later files need of these.
    progress : function, optional
        Called with the number of steps done and the number in all.
    """
    if test is not None and test_size is not None:
        raise InputError("Give either --test or --test-size, not both.")
    if is_path(table) and is_path(test) and table == test == "-":
        raise InputError("Standard input can be the table or --test, not both. Give a file for one.")
    named = {
        "target": target,
        "group": group,
        "time": time,
        "weights": weights,
        "counts": counts,
        "exposure": exposure,
    }
    for keyword, column in named.items():
        if is_list_like(column) and not isinstance(column, tuple):  # a tuple can label a frame's column
            raise InputTypeError(
                f"{keyword}= takes the name of one column; got a {type(column).__name__}. Put the values in "
                "the table, and name that column."
            )
    reading = Overrides.of(sheet, encoding, separator, decimal, header, day_first, gaps, text)
    if (
        not is_path(table)
        and not is_path(test)
        and (flags := replace(reading, decimal=None, day_first=None, gaps=(), text=()).flags())
    ):
        raise InputError(f"{flags[0]} says how to read a file, but the table is a frame. Leave it out.")
    options = Options(
        str(target),
        check_models(models),
        as_names(drop),
        as_names(keep),
        as_names(categorical),
        task,
        metric,
        folds,
        test_size,
        group,
        time,
        weights,
        counts,
        positive,
        None if cost is None else check_costs("--cost", cost),
        log_target,
        seed,
        jobs,
        effort,
        cast(Any, family),
        None if exposure is None else str(exposure),
        () if order is None else tuple(map(level_name, as_list(order))),
        reading=reading,
    )
    if out is not None:
        check_writable(out, [each for each in (table, test) if is_path(each)])
    # One BLAS thread throughout: our tasks use the cores, and rounding then never depends on `jobs`.
    with collecting() as findings, blas_threads(1), connected(scheduler, jobs):
        # A stray cell is no error in a column that will not be used as numbers.
        lenient = (*options.drop, *options.categorical, *([] if group is None else [str(group)]))
        codes = (
            *lenient[len(options.drop) :],
            *([options.target] if task == "classification" or options.order else []),
        )
        undecided = options.target if task is None else None
        request = Request(reading, target=undecided, lenient=lenient, jobs=jobs, codes=codes)
        frame, source, habits = open_table(table, "the table", request)
        if not is_path(table):
            frame, habits = type_text(frame, reading, _as_given(frame, options))
        prepared = replace(prepare(frame, source, options), habits=habits)
        if test is not None:
            prepared = replace(prepared, test=_separate_test(test, prepared, frame))
        del frame
        results = run_study(prepared, progress or (lambda done, total: None))
    results = replace(results, findings=tuple(sorted(findings, key=lambda finding: finding.kind != "leak")))
    if out is not None:
        write_outputs(results, out)
    relay(findings)
    return Study(results)


def _as_given(frame: pd.DataFrame, options: Options) -> list[str]:
    """The columns of a frame whose text names things, and so is never typed."""
    names = column_names(frame)
    target = frame.iloc[:, names.index(find_column(options.target, names, "the table"))]
    of_numbers = (
        options.task == "regression"
        or options.log_target
        or options.family
        or options.metric in REGRESSION_METRICS
    )
    has_classes = (
        options.task == "classification"
        or bool(options.order)
        or not (of_numbers or target.nunique() > MOST_NUMBERED_CLASSES)
    )
    group = [] if options.group is None else [str(options.group)]
    return [*options.drop, *options.categorical, *group, *[options.target] * has_classes]


def _separate_test(test: Any, prepared: Prepared, training: pd.DataFrame) -> SeparateTest:
    reading, habits = prepared.options.reading, prepared.habits
    if (
        habits is not None and habits.columns
    ):  # where the table lies in its file is not a thing that the two must share
        reading = replace(reading, sheet=None, header=None, text=())
    schema, target, roles = prepared.sample.table.schema, prepared.target, prepared.roles
    with collecting() as findings:
        request = labelled_request(reading, schema, habits, target, roles)
        frame, source, _ = open_table(test, "the test table", request)
    relay(replace(each, message=f"In the test table: {each.message}") for each in findings)
    features = partial(match_table, schema=schema, owner="the model")
    rows = prepare_new(
        frame, source, features, target, roles, prepared.dependence.clock, time_zone=prepared.time_zone
    )
    return SeparateTest(source, rows, check_apart(prepared, training, rows, frame))
