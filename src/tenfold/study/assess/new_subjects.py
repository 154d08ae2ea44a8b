"""The winner's second score, where subjects repeat: on subjects that it has not seen."""

from dataclasses import replace

import numpy as np

from tenfold.errors import InputError, quote
from tenfold.findings import collecting, notify
from tenfold.predictors.study.scope import Subjects
from tenfold.resampling.folds import hold_out, make_folds
from tenfold.study.assess.scoring import assess_once
from tenfold.study.assess.smearing import smeared
from tenfold.study.compare.stages import Selection
from tenfold.study.prepare.dependence import joined
from tenfold.study.prepare.fold_rows import FoldRows
from tenfold.study.prepare.splits import VALIDATION_SHARE


def score_new_subjects(selection: Selection) -> Subjects | None:
    """The winner is tuned and fitted just as it was. Only the outer splits differ: they keep subjects whole."""
    plan, prepared = selection.plan, selection.plan.prepared
    column, target, options = prepared.dependence.subject, prepared.target, prepared.options
    if column is None or prepared.dependence.subjects is None:
        return None
    subjects = prepared.dependence.subjects[plan.sample.rows]
    grouped = replace(plan.sample, groups=joined(plan.sample.groups, subjects))
    count = len(np.unique(subjects))
    found = f"{quote(column)} names {count:,} subjects, each with its own level of {quote(target.name)}"
    remedy = "If new rows will be of new subjects, name the column in --group, which also chooses the model for them."
    try:
        splits = (
            make_folds(grouped, options.n_folds(in_time=grouped.times is not None), options.seed)
            if plan.by_folds
            else [hold_out(grouped, VALIDATION_SHARE, options.seed)]
        )
    except InputError:  # copies or times tie the subjects together
        splits = []
    again, winner = replace(plan, rows=plan.fold_rows(plan.sample, splits)), selection.ranking.winner
    with collecting():
        scored = selection.fitter.cross_validate_again(selection.parts, again) if splits else {}
    if len(scored) < len(selection.parts):
        scored = {}
    elif selection.blend is not None and selection.best.candidate.blends:
        scored[winner] = selection.blend.contender(scored, again)
    effect = (
        "so the headline has one score for more rows of theirs, and one for a new subject"
        if scored
        else "so the headline is too good for a new subject, whose score could not be computed"
    )
    notify("repeated_subjects", f"{found}, {effect}. {remedy}", [column], quiet=True)
    if not scored:
        return None
    held_out = replace(plan, rows=FoldRows(grouped, splits)).held_out
    own = scored[winner].predictions
    scores = assess_once(held_out, own, target, smeared(held_out, own) if target.log else own, options.seed)
    return Subjects(column, count, {metric: (*score,) for metric, score in scores.items()})
