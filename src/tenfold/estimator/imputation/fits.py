"""A family's fit to each completed table, all on one design."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeVar

import numpy as np

from tenfold.arrays import Vector
from tenfold.data.blueprint import Blueprint
from tenfold.data.formula.grammar import Formula
from tenfold.data.sample import Sample
from tenfold.errors import InputError, plural, quote, quote_all
from tenfold.estimator.imputation.chain import Chain, with_values
from tenfold.findings import Finding, collecting, notify, relay
from tenfold.interface.settings import check_count, is_auto
from tenfold.predictors.base import IMPUTED
from tenfold.runtime.parallel import blas_threads, run_tasks, task_rng

Model = TypeVar("Model")

_LEAST_IMPUTATIONS = 20
# Fits to smaller tables than this would only queue for the interpreter.
_CELLS_FOR_THREADS = 100_000


@dataclass(frozen=True, eq=False)
class Completed(Sample):
    """Rows whose gaps are imputed. Levels, references and knots come from `template`, so that coefficients pool."""

    template: Sample | None = None
    designs: dict[str, tuple[Blueprint, list[Finding]]] = field(default_factory=dict)

    def blueprint(self, formula: Formula | None, **settings: Any) -> Blueprint:
        key = repr(settings)  # one model has one formula
        if key not in self.designs:
            with collecting() as findings:
                self.designs[key] = template_of(self).blueprint(formula, **settings), findings
        blueprint, findings = self.designs[key]
        relay(findings)
        return blueprint


def template_of(sample: Sample) -> Sample:
    """The rows from which a design for this sample is to be learnt."""
    return sample.template if isinstance(sample, Completed) and sample.template is not None else sample


def roughly_completed(sample: Sample) -> Completed:
    """The rows, with each column's gaps spread over its own quantiles. No seed then decides a knot or a reference."""
    table, values = sample.table, sample.table.values.copy()
    gaps = np.isnan(values)
    if empty := table.schema.names_of(gaps.all(axis=0)):
        raise InputError(f"There is no value in {quote_all(empty)} to impute from. Leave that out.")
    for column in np.flatnonzero(table.has_gaps).tolist():
        seen, count = np.sort(values[~gaps[:, column], column]), int(gaps[:, column].sum())
        quantiles = seen[((np.arange(count) + 0.5) / count * len(seen)).astype(np.int64)]
        values[gaps[:, column], column] = task_rng(0, column).permutation(quantiles)
    template = replace(sample, table=with_values(table, slice(None), values))
    return Completed(
        **{each.name: getattr(template, each.name) for each in fields(Sample)}, template=template
    )


def imputation_count(setting: object, sample: Sample) -> int:
    """By default, the percentage of rows that have a gap (White, Royston and Wood, 2011), and at least 20."""
    if not is_auto(setting):
        return check_count("n_imputations", setting, 2)
    return max(_LEAST_IMPUTATIONS, round(100 * (1 - sample.count_complete() / len(sample))))


def draw_imputations(
    sample: Sample, start: Completed, blueprint: Blueprint, noise: str, count: int, seed: int
) -> list[Vector]:
    """The values of the gaps in each imputation, and a finding that says what they are."""
    if len(blueprint) + 1 >= len(sample):
        raise InputError(
            f'missing="impute" needs more rows than parameters, but there are {plural(len(sample), "row")} for '
            f'{len(blueprint) + 1:,}. Use fewer terms, or missing="fill".'
        )
    with (
        collecting(),
        blas_threads(1),
    ):  # more threads would round differently, and so choose other candidates
        drawn = Chain(sample, start, blueprint, noise, task_rng(seed, 0, 0)).imputations(count)
    table = sample.table
    names, gaps = table.schema.names_of(table.has_gaps), np.isnan(table.values).sum(axis=0)[table.has_gaps]
    counts = [f"{number:,} in {quote(name)}" for name, number in zip(names, gaps, strict=True)]
    listed = ", ".join(counts[:8]) + (f", and {plural(len(counts) - 8, 'more column')}" if counts[8:] else "")
    message = (
        f"Gaps ({listed}) were imputed {count:,} times from the other columns and the target, and the fits are "
        "pooled. This assumes that the gaps are missing at random."
    )
    notify(IMPUTED, message, names, quiet=True)
    if sparse := [name for name, number in zip(names, gaps, strict=True) if number > 0.8 * len(sample)]:
        message = (
            f"Over 80% of {quote_all(sparse)} is imputed, so intervals may be too narrow. Leave that out."
        )
        notify("mostly_imputed", message, sparse)
    return drawn


def fit_each(
    learn: Callable[[Sample], Model],
    sample: Sample,
    start: Completed,
    drawn: list[Vector],
    n_jobs: int | None,
) -> list[Model]:
    """A fit for each imputation. What several of them find is reported once."""
    gaps = np.isnan(sample.table.values)

    def fit(imputed: Vector) -> tuple[Model, list[Finding]]:
        values = sample.table.values.copy()
        values[gaps] = imputed
        with collecting() as findings:
            return learn(replace(start, table=with_values(sample.table, slice(None), values))), findings

    results = run_tasks(fit, drawn, n_jobs if gaps.size >= _CELLS_FOR_THREADS else 1)
    told: set[tuple[str, tuple[str, ...]]] = set()
    for _, findings in results:
        relay(each for each in findings if (each.kind, each.columns) not in told)
        told.update((each.kind, each.columns) for each in findings)
    return [model for model, _ in results]
