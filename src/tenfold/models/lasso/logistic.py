"""Logistic and softmax regression with the lasso's or the elastic net's penalty."""

import numpy as np
import pandas as pd
from scipy import sparse

from tenfold.data.sample import Sample
from tenfold.errors import quote_all
from tenfold.findings import collecting, notify
from tenfold.interface.summary import Part
from tenfold.models.glm.logistic import LogisticRegression
from tenfold.models.lasso.base import LassoModel
from tenfold.models.lasso.folds import Solver
from tenfold.models.lasso.problem import Training
from tenfold.models.linear.base import LinearClassifier
from tenfold.predictors.linear.lasso import LogisticLassoFit
from tenfold.solvers.distributions import null_loss
from tenfold.solvers.lasso.rows import RowProblem
from tenfold.store.records import saveable_estimator

# Along a long grid a fold's fits are solved to this share of alpha, far inside the noise of their scores.
_FOLD_TOLERANCE = 1e-4


@saveable_estimator("logistic_lasso")
class LogisticLasso(LassoModel[LogisticLassoFit], LinearClassifier[LogisticLassoFit]):
    """Logistic regression, or softmax for three or more classes, that sets some coefficients to 0.

    It minimises mean log loss + α(ρ‖β‖₁ + (1 − ρ)‖β‖²/2), where ρ is `l1_ratio`. With three or more
    classes each has its own coefficients, penalised one by one. X may be a SciPy sparse matrix.

    Parameters
    ----------
    alpha : "auto", number or list
        The penalty, above 0: glmnet's lambda, and scikit-learn's 1 / (nC). A list is searched. "auto"
        searches a geometric grid that starts at the least alpha that keeps every penalised coefficient at 0.
    tol : number
        The violation of the KKT conditions to allow, as a share of alpha. On a grid of 50 alphas or
        more, the folds' fits stop at 1e-4.
    l1_ratio, penalty_factor, n_alphas, alpha_min_ratio, cv, max_iter
        As for `Lasso`.
    rule, formula, standardize, fit_intercept, missing, max_levels, random_state, n_jobs
        As for `Ridge`.
    """

    def _learn(self, sample: Sample) -> LogisticLassoFit:
        choice = self._choose(sample, Solver(False, self._effort(), _FOLD_TOLERANCE))
        _warn_if_free_terms_separate(choice.training)
        predictor = choice.predictor()
        assert isinstance(choice.problem, RowProblem)
        mean_loss = choice.problem.loss(choice.training.design @ predictor.coefficients + predictor.intercept)
        totals = sample.class_weights
        deviance, null = 2 * mean_loss * float(totals.sum()), 2 * null_loss(totals, choice.training.center)
        statistics = choice.statistics(mean_loss, deviance=deviance, null_deviance=null)
        return LogisticLassoFit(predictor, choice.tuning, choice.path, choice.scaling.scale, statistics)

    def statistics(self) -> pd.Series:
        """`alpha`, `l1_ratio`, `nonzero`, `l1_norm`, `deviance`, `null_deviance`, `objective`, `kkt_violation`."""
        return pd.Series(self._model.statistics)

    def _describe(self) -> list[Part]:
        tuning, classes = self._describe_tuning(), self._describe_classes()
        return [*tuning, self.statistics(), *classes, *self._describe_coefficients()]


def _warn_if_free_terms_separate(training: Training) -> None:
    """No alpha holds back an unpenalised term, so it has a finite estimate only if it would have one alone."""
    free, sample = np.flatnonzero(training.factors == 0), training.sample
    if not len(free):
        return
    terms = [training.blueprint.terms[term] for term in free]
    if len(free) + training.center < len(sample):
        columns = training.design[:, free]
        frame = pd.DataFrame(columns.toarray() if sparse.issparse(columns) else columns, columns=terms)
        with collecting() as findings:
            LogisticRegression(fit_intercept=training.center).fit(frame, sample.y, sample.weights)
        terms = [term for each in findings if each.kind == "separation" for term in each.columns]
    if terms:
        message = (
            f"The classes are separated by {quote_all(terms)}, with no penalty, so those coefficients are "
            "arbitrarily large. Give them a penalty_factor above 0."
        )
        notify("separation", message, terms)
