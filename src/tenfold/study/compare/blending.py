"""The blend of a study's contenders. It reuses their fold fits, and fits nothing but its weights."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from tenfold.arrays import Array, Vector
from tenfold.models.blend.estimators import blend_of
from tenfold.predictors.base import Fitted, Predictor
from tenfold.predictors.blend import blended
from tenfold.resampling.scores import HeldOut
from tenfold.solvers.blend import Mixture, learn_mixture
from tenfold.study.compare.candidates import Candidate
from tenfold.study.compare.fitting import Contender
from tenfold.study.prepare.fold_rows import FoldRows
from tenfold.study.prepare.splits import SplitPlan


@dataclass(frozen=True)
class Blend:
    """`mixture` has a weight for each of the `members`."""

    candidate: Candidate
    members: dict[str, Candidate]
    mixture: Mixture

    @classmethod
    def of(cls, candidate: Candidate, contenders: Mapping[str, Contender], held_out: HeldOut) -> "Blend":
        mixture = learn_mixture(
            [each.predictions for each in contenders.values()], held_out.y, _precisions(contenders, held_out)
        )
        return cls(candidate, {name: each.candidate for name, each in contenders.items()}, mixture)

    @property
    def weights(self) -> dict[str, float]:
        """Of the members that have some, the heaviest first."""
        pairs = zip(self.members, self.mixture.weights.tolist(), strict=True)
        return {name: weight for name, weight in sorted(pairs, key=lambda pair: -pair[1]) if weight}

    def predictor(self, fits: Mapping[str, Predictor], rows: FoldRows) -> Predictor:
        """The blend of these fits of its members."""
        sample, used = rows.train(None, None).compact(), [fits[name].fitted for name in self.weights]
        fit = blend_of(list(self.members), self.mixture, fits.__getitem__, sample.classes)
        n_rows = max(each.n_rows for each in used)
        fitted = Fitted(sample.table.schema, sample.table.has_gaps, sample.classes, n_rows, (), fit)
        estimator = self.candidate.estimator
        settings = {
            **estimator.get_params(deep=False),
            "estimators": {name: each.estimator for name, each in self.members.items()},
        }
        return rows.with_step(Predictor(type(estimator), settings, fitted), None)

    def contender(self, contenders: Mapping[str, Contender], plan: SplitPlan) -> Contender:
        """The same weights on the members' fits to each split of a plan."""
        used = {name: contenders[name] for name in self.members if name in self.weights}
        whole = self.predictor({name: each.fits[0] for name, each in used.items()}, plan.rows)

        def on_fold(fold: int) -> Predictor:
            fit = replace(whole.fitted.model, members={name: each.fits[fold] for name, each in used.items()})  # type: ignore[type-var]
            return plan.rows.with_step(replace(whole, fitted=replace(whole.fitted, model=fit)), fold)

        weights = np.array([self.weights[name] for name in used])
        predictions = blended([each.predictions for each in used.values()], weights, self.mixture.temperature)
        return Contender(self.candidate, tuple(map(on_fold, range(len(plan.splits)))), predictions, ())


def _precisions(contenders: Mapping[str, Contender], held_out: HeldOut) -> Vector:
    """The rows' weights in the blend. Squared errors over the family's variance are its deviance, to second order."""
    if held_out.family is None:
        return held_out.weights
    means = np.median([each.predictions for each in contenders.values()], axis=0)
    return np.asarray(
        held_out.weights / held_out.family.variance(np.maximum(means / means.mean(), 1e-3) * means.mean())
    )


def choosing_again(
    contenders: Mapping[str, Contender], blend: Blend | None, plan: SplitPlan
) -> Callable[[Vector], dict[str, Array]] | None:
    """What repeats every choice that was made on the held-out rows, if any was.

    Given how often a resample drew each bundle of rows, it picks each size and the blend's weights on those
    rows alone. It returns the held-out predictions of the contenders that this changes.
    """
    held_out, bounded = plan.held_out, plan.prepared.target.bounded
    rivals = {name: [*map(bounded, each.search.rivals())] for name, each in contenders.items() if each.search}
    if not rivals and blend is None:
        return None
    metric = "log_loss" if held_out.n_classes else "rmse" if held_out.family is None else "deviance"
    precisions = _precisions(contenders, held_out)
    losses = {
        name: np.array([held_out.bundle_losses(metric, each) for each in own]) for name, own in rivals.items()
    }

    def choose(counts: Vector) -> dict[str, Array]:
        chosen = {name: own[int(np.argmin(losses[name] @ counts))] for name, own in rivals.items()}
        if blend is not None:
            members = [chosen.get(name, contenders[name].predictions) for name in blend.members]
            mixture = learn_mixture(members, held_out.y, precisions * counts[held_out.bundles])
            chosen[blend.candidate.name] = blended(members, *mixture)
        return chosen

    return choose
