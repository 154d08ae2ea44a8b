"""The fits whose coefficients a study shows, where those differ from the fits that predict.

A candidate fills gaps and pools rare levels, which predicts well. But a filled or pooled column no longer
adjusts the others, so the candidate's tests would be wrong. They are withheld, and come from a second fit.
That fit also takes repeated subjects as its groups, since their rows are not independent.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sklearn.base import clone

from tenfold.arrays import Indices
from tenfold.data.features.derivation import Derivation
from tenfold.data.features.levels import LevelStatistics
from tenfold.data.sample import Sample
from tenfold.errors import InputError
from tenfold.estimator.base import Estimator, fit_sample, state_of, taking_sources, without_tests
from tenfold.estimator.family import TO_PREDICT
from tenfold.findings import collecting
from tenfold.study.compare.families import family_of
from tenfold.study.options import Options
from tenfold.study.prepare.dependence import joined
from tenfold.study.prepare.fold_rows import Training
from tenfold.study.results import Results

_FITTED_TO_PREDICT = (
    "This fit was made to predict, and its handling of gaps, rare levels, weights or repeated subjects would make "
    "tests of its coefficients wrong, so it has none."
)
# Rows × parameters² of a second fit that keeps every level: some seconds of work.
_MOST_WORK = 1e10


def withhold_wrong_tests(
    models: Mapping[str, Estimator[Any]], sample: Sample, options: Options, subjects: Indices | None
) -> None:
    """Take their tests from the candidates that need a second fit. The user's own estimators stay as given."""
    if isinstance(options.models, Mapping):
        return
    for model in models.values():
        if (
            not state_of(model).withheld
            and family_of(model).gives_tests
            and (subjects is not None or _settings_for_tests(model, sample))
        ):
            without_tests(model, _FITTED_TO_PREDICT)


def shown_models(results: Results) -> dict[str, Estimator[Any]]:
    """The study's models, with a second fit in place of each that has lost its tests."""
    return {
        name: _second_fit(model, results.training[name], results.subjects)
        if state_of(model).withheld == _FITTED_TO_PREDICT
        else model
        for name, model in results.models.items()
    }


def _by_subject(sample: Sample, subjects: Indices | None) -> Sample:
    return (
        sample if subjects is None else replace(sample, groups=joined(sample.groups, subjects[sample.rows]))
    )


def _summarised(step: Derivation | None) -> list[str]:
    """The columns of many levels that a fit met only as a pool, or through their means of the target."""
    if step is None:
        return []
    described = (part.sources[0] for part in step.parts if isinstance(part, LevelStatistics))
    return list(dict.fromkeys([*step.pooled, *described]))


def _with_every_level(training: Training, step: Derivation | None) -> tuple[Sample, Derivation | None]:
    """A fit's rows and step, with each summarised column as it was given, in place of all that was made of it."""
    sample = training()
    if step is None or not (whole := _summarised(step)):
        return sample, step
    names = sample.table.schema.names
    others = [at for at, name in enumerate(names) if set(step.sources[name]).isdisjoint(whole)]
    given = training.given().table
    table = sample.table.select(others).beside(given.select([*map(given.schema.names.index, whole)]))
    table = table.select([table.schema.names.index(name) for name in names if name in table.schema.names])
    return replace(sample, table=table), replace(step, pooled=())


def _second_fit(model: Estimator[Any], training: Training, subjects: Indices | None) -> Estimator[Any]:
    """The same model, set up for tests. If that is refused or would take long, the model itself."""
    sample, step = _with_every_level(training, state_of(model).derivation)
    sample = _by_subject(sample, subjects)
    settings = _settings_for_tests(model, sample)
    terms = sum(max(len(levels), 1) for levels in sample.table.schema.levels)
    # Newton's method makes some ten passes where least squares makes one.
    work = len(sample) * terms**2 * (10 * (sample.n_classes - 1) ** 2 if sample.n_classes else 1)
    if "max_levels" in settings and work > _MOST_WORK:
        return model
    fresh: Estimator[Any] = clone(model).set_params(**settings)
    with collecting():  # the fit keeps its own findings
        try:
            return taking_sources(fit_sample(fresh, sample.renumbered()), step)
        except InputError:
            return model


def _settings_for_tests(model: Estimator[Any], sample: Sample) -> dict[str, Any]:
    """The settings that must change before this fit's tests are right."""
    family = family_of(model)
    if not family.gives_tests:
        return {}
    state, own = state_of(model), model.get_params(deep=False)
    mattered = {
        "missing": state.had_gaps.any(),
        "max_levels": any(each.kind == "levels_pooled" for each in state.findings)
        or bool(_summarised(state.derivation)),
    }
    defaults = type(model)().get_params(deep=False)
    settings = {name: defaults[name] for name in TO_PREDICT if mattered[name] and defaults[name] != own[name]}
    return {**settings, **family.weighted_tests} if sample.weighted and sample.groups is None else settings
