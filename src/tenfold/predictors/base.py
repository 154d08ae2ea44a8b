"""A fitted model as plain data, which predicts by itself."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tenfold.arrays import Array, Mask, Matrix
from tenfold.data.convert import match_table
from tenfold.data.features.derivation import Derivation
from tenfold.data.sample import Sample
from tenfold.data.table import UNSEEN, Schema, Table
from tenfold.errors import quote, quote_all
from tenfold.findings import Finding, collecting, notify
from tenfold.numerics.probabilities import over_all_classes, probabilities
from tenfold.predictors.explain.sampling import QUANTILES, column_quantiles, sampled_shapley
from tenfold.predictors.explain.shares import Contributions, too_old
from tenfold.store.codec import Recipe
from tenfold.store.records import class_of, record, require, saveable
from tenfold.store.tags import ESTIMATOR_TAGS

WITHHELD, IMPUTED = "no_inference", "imputed"
_ROWS_FOR_QUANTILES = 2000


class Fit:
    """The base of each family's record, which is all that the family has learnt."""

    @property
    def fallback(self) -> str:
        """What prediction does with a level or a gap that training did not have, for the warning."""
        return "get the training average"

    @property
    def holds_rows(self) -> bool:
        """Whether a file of this record would reveal training rows."""
        return False

    @property
    def on_log_scale(self) -> bool:
        """Whether its own scale is the logarithm of the mean."""
        return False

    def for_sharing(self, n_rows: int) -> "Fit":
        """The same predictions, less any part that only inference needs and that spans the training rows."""
        return self

    def predict(self, table: Table, n_jobs: int | None = None) -> Array:
        """Numbers or, for a classifier, probabilities."""
        raise NotImplementedError

    def typical(self, sample: Sample) -> Matrix | None:
        """What `contributions` need to know of the training rows, if this record does not hold it already."""
        few = sample.thinned(_ROWS_FOR_QUANTILES)
        return column_quantiles(few.table, few.weights)

    def typical_shape(self, schema: Schema) -> tuple[int, int]:
        return QUANTILES, len(schema)

    def contributions(self, table: Table, typical: Matrix | None, n_jobs: int | None) -> Contributions:
        """Of each column, on the model's own scale. A family that has no exact method gets sampled ones."""
        if typical is None:
            raise too_old("the quantiles of its columns, which contributions need")

        def scores(rows: Table) -> Matrix:
            predictions = self.predict(rows, n_jobs)
            if predictions.ndim == 1:
                return predictions[:, None]
            logs = np.log(np.maximum(predictions, 1e-300))
            return np.diff(logs) if logs.shape[1] == 2 else logs - logs.mean(axis=1, keepdims=True)

        return sampled_shapley(scores, table, typical)

    def from_own_scale(self, scores: Matrix, n_classes: int) -> Matrix:
        """The number or the probabilities that totals on that scale stand for."""
        return probabilities(scores) if n_classes else scores

    def check_schema(self, schema: Schema) -> None:
        """Refuse a loaded record that would misread, or read outside, a table of these columns."""

    def check_classes(self, n_classes: int) -> None:
        """Refuse a loaded record whose own count of classes is another. Regression has 0."""

    def check_input(self, table: Table) -> None:
        """Refuse new rows that this model cannot predict."""


@record("fitted")
class Fitted:
    """All that fitting leaves on an estimator. `model` is the family's own record.

    `had_gaps` is of the rows that were fitted. If the main job derived columns, `schema` is of the table that
    the model met, and `derivation` makes that from the user's own.
    """

    schema: Schema
    had_gaps: Mask
    classes: Array | None
    n_rows: int
    findings: tuple[Finding, ...]
    model: Fit
    derivation: Derivation | None = None
    typical: Matrix | None = None  # see `Fit.typical`
    floor: float | None = None  # of predictions or rates, for a model that could otherwise reach 0

    @property
    def source(self) -> Schema:
        """The columns that new rows must have."""
        return self.schema if self.derivation is None else self.derivation.given

    def after(self, step: Derivation | None) -> "Fitted":
        """The same fit, which takes the columns from which `step` made its own."""
        if step is None:
            return self
        if (
            own := self.derivation
        ) is not None and step.exposure is None:  # a user's model with its own exposure
            step = replace(step, exposure=own.exposure, typical_exposure=own.typical_exposure)
        return replace(self, derivation=step.only(self.schema.names))

    def predict(self, table: Table, n_jobs: int | None) -> Array:
        predictions = self.model.predict(table.at_unit_exposure(), n_jobs)
        predictions = predictions if self.floor is None else np.maximum(predictions, self.floor)
        return predictions if table.exposure is None else predictions * table.exposure

    def made_of(self, columns: list[int]) -> list[int]:
        """The model's columns that come from some of the user's."""
        if self.derivation is None:
            return columns
        names, sources = {self.source.names[column] for column in columns}, self.derivation.sources
        return [at for at, name in enumerate(self.schema.names) if not names.isdisjoint(sources[name])]

    def by_source(self, amounts: Matrix) -> Matrix:
        """Amounts for the model's columns, as sums for the user's. One with two sources is halved between them."""
        if self.derivation is None:
            return amounts
        shares = np.zeros((len(self.schema), len(self.source)))
        for column, name in enumerate(self.schema.names):
            sources = self.derivation.sources[name]
            shares[column, [self.source.names.index(each) for each in sources]] = 1 / len(sources)
        return amounts @ shares

    @property
    def dropped_for(self) -> set[str]:
        """The columns whose gaps the model never met, since their rows were left out or they were imputed."""
        kinds = ("rows_dropped", IMPUTED)
        return {name for each in self.findings if each.kind in kinds for name in each.columns}

    @property
    def is_pooled(self) -> bool:
        """Whether the model pools the fits to several imputations."""
        return any(each.kind == IMPUTED for each in self.findings)

    @property
    def withheld(self) -> str | None:
        """Why the coefficients have no tests or intervals, if they have none."""
        return next((each.message for each in self.findings if each.kind == WITHHELD), None)

    def check(self) -> None:
        require(len(self.had_gaps) == len(self.schema), "a mark of gaps for each column")
        require(self.classes is None or self.classes.ndim == 1, "a list of classes")
        if self.typical is not None:
            require(
                self.typical.shape == self.model.typical_shape(self.schema), "typical values of each column"
            )
        require(
            self.derivation is None or all(map(self.derivation.makes, self.schema.names)), "derived columns"
        )

    @property
    def feature_names(self) -> Array:
        if not self.schema.named:
            raise AttributeError("feature_names_in_ exists only after fitting on a frame.")
        return np.array(self.source.given or self.source.names, dtype=object)

    def table(self, X: Any, owner: str = "the model", *, allow_sparse: bool = False) -> Table:
        """New rows under the training schema, with a warning for what training never saw."""
        schema, step = self.schema, self.derivation
        if step is not None and not step.has_made(X):
            X = step.apply(match_table(X, step.given, owner))
        matched = match_table(X, schema, owner, allow_sparse=allow_sparse)
        table = matched.recode(schema)
        unseen = {}
        for column in schema.categories if schema.categories and (table.values == UNSEEN).any() else ():
            codes = np.unique(matched.values[table.values[:, column] == UNSEEN, column]).astype(int)
            if len(codes):
                unseen[schema.names[column]] = [matched.schema.levels[column][code] for code in codes]
        if unseen:
            where = [f"{quote_all(levels, most=3)} in {quote(name)}" for name, levels in unseen.items()]
            listed = "; ".join(where[:8]) + (f"; and {len(where) - 8} more columns" if where[8:] else "")
            notify("unseen_levels", f"Levels unseen in training {self.model.fallback}: {listed}.", unseen)
        gapped = schema.names_of(table.has_gaps & ~self.had_gaps)
        gapped = gapped if step is None else step.sources_of(gapped)
        if names := [name for name in gapped if name not in self.dropped_for]:
            message = f"Training had no gaps in {quote_all(names)}, so gaps there {self.model.fallback}."
            notify("new_gaps", message, names)
        self.model.check_input(table)
        return table


@saveable("predictor")
@dataclass(frozen=True, eq=False)
class Predictor(Recipe):
    """A fitted estimator as plain data. It predicts by itself, and builds the estimator only on request."""

    fitted: Fitted

    @classmethod
    def checked(cls, tag: str, settings: dict[str, Any], fitted: Any) -> "Predictor":
        """From a model file. One trial prediction proves that its parts fit together."""
        require(tag in ESTIMATOR_TAGS or hasattr(class_of(tag), "fit"), "an estimator")
        require(isinstance(fitted, Fitted), "fitted state")
        classes = () if fitted.classes is None else (len(fitted.classes),)
        fitted.model.check_classes(sum(classes))
        fitted.model.check_schema(fitted.schema)
        predictor = cls(tag, settings, fitted)
        with collecting(), np.errstate(all="ignore"):
            blank = Table(np.full((1, len(fitted.source)), np.nan), fitted.source)
            if fitted.derivation is not None and fitted.derivation.exposure is not None:
                blank.values[0, fitted.source.names.index(fitted.derivation.exposure)] = 1
            table = blank if fitted.derivation is None else fitted.derivation.apply(blank)
            predictor.check_within(table.schema)
            trial = predictor.predict(match_table(table, fitted.schema, "the model").recode(fitted.schema))
        require(trial.shape == (1, *classes), "one output a class")
        return predictor

    def for_sharing(self) -> "Predictor":
        fitted = self.fitted
        return replace(self, fitted=replace(fitted, model=fitted.model.for_sharing(fitted.n_rows)))

    def build(self) -> Any:
        return super().build().__tenfold_restore__(self.fitted)

    def predict(self, table: Table, classes: Array | None = None) -> Array:
        """Numbers or probabilities: one for each of `classes`, if they are given, even those that training lacked."""
        fitted = self.fitted
        predictions = fitted.predict(table, self.settings.get("n_jobs"))
        if classes is None or fitted.classes is None or len(classes) == len(fitted.classes):
            return predictions
        return over_all_classes(predictions, np.isin(classes, fitted.classes), fitted.n_rows)

    def predict_rows(self, X: Any, classes: Array | None = None) -> Array:
        """The same for rows under any schema, such as a fold's, where an unseen level is no news."""
        with collecting():
            return self.predict(self.fitted.table(X), classes)

    def contributions(
        self, table: Table, classes: Array | None = None, *, own_scale: bool = False
    ) -> Contributions:
        """Of the model's own columns, to what `predict` gives or else on its own scale."""
        fitted = self.fitted
        found = fitted.model.contributions(table, fitted.typical, self.settings.get("n_jobs"))
        if own_scale:
            return found

        def outputs(scores: Matrix) -> Matrix:
            if fitted.classes is None:
                return np.maximum(
                    fitted.model.from_own_scale(scores, 0), -np.inf if fitted.floor is None else fitted.floor
                )
            chances = fitted.model.from_own_scale(scores, len(fitted.classes))
            return over_all_classes(
                chances,
                np.isin(fitted.classes if classes is None else classes, fitted.classes),
                fitted.n_rows,
            )

        return found.through(outputs).reaching(self.predict(table, classes).reshape(len(table), -1))

    def contributions_within(self, table: Table, classes: Array | None) -> Contributions:
        """The same, as a member of another model, and of that model's columns."""
        with collecting():
            own = self.fitted.table(table)
        places = np.equal.outer(
            np.array(own.schema.names, dtype=object), np.array(table.schema.names, dtype=object)
        )
        return self.contributions(own, classes).among(places.astype(np.float64))

    def check_within(self, schema: Schema) -> None:
        """Refuse a loaded member of another model, whose columns are `schema`, if it needs any others."""
        own, columns = self.fitted.schema, set(zip(schema.names, schema.kinds, strict=True))
        require(
            columns.issuperset(zip(own.names, own.kinds, strict=True)), "members of the model's own columns"
        )
