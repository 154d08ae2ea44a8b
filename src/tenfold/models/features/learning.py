"""Learning a plan's derived columns from training rows."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
from scipy import sparse

from tenfold.arrays import Array, Indices, Matrix, Vector
from tenfold.data.columns import level_name
from tenfold.data.features.derivation import Derivation
from tenfold.data.features.levels import RARE_LEVEL, LevelStatistics, places_among
from tenfold.data.features.part import FEWEST_ROWS, Part
from tenfold.data.features.text import Factored, Texts, TextScore, Vocabulary
from tenfold.data.features.tokens import Counts
from tenfold.data.sample import Sample
from tenfold.models.features.plan import FeaturePlan, Wanted
from tenfold.models.features.scores import Scorer

# Of words, and again of runs. Past this the commonest stay, and fewer with many classes, to bound the file.
_MOST_TERMS, _MOST_COEFFICIENTS = 100_000, 1_000_000


@dataclass(frozen=True)
class Learnt:
    """A step, and the values of its parts for the rows that taught it. No row's values know its own target."""

    step: Derivation
    made: list[Matrix]


def output_labels(classes: Array | None) -> list[str]:
    """What ends the name of each score of one text."""
    if classes is None or len(classes) <= 2:
        return [""]
    return [f" for {level_name(label)}" for label in classes.tolist()]


def learn_derivation(plan: FeaturePlan, sample: Sample, seed: int) -> Learnt:
    table, schema = sample.table, sample.table.schema
    once = np.unique(sample.rows, return_index=True)[1]  # a row that counts several cases is still one row
    levels, pooled = list(schema.levels), []
    for column in schema.categories:
        if (name := schema.names[column]) in plan.hidden:
            levels[column] = ()
        elif name in plan.pooled:
            sizes = np.bincount(table.codes(column)[once], minlength=len(levels[column]))[
                : len(levels[column])
            ]
            common = compress(levels[column], sizes >= FEWEST_ROWS)
            levels[column] = tuple(level for level in common if level != RARE_LEVEL)
            if np.count_nonzero(sizes) > len(levels[column]):
                pooled.append(name)
    given = replace(schema, levels=tuple(levels), given=())
    plain = [at for at, name in enumerate(schema.names) if name not in (*plan.hidden, *plan.pooled)]
    step = Derivation(given, plan.hidden, tuple(pooled), ())
    if plan.exposure is not None:
        step = step.with_exposure(plan.exposure, sample)
        sample = replace(
            sample, table=replace(table, exposure=table.values[:, schema.names.index(plan.exposure)])
        ).as_rates()
    scorer, parts, made = Scorer(sample, plain, seed), list[Part](), list[Matrix]()
    for wanted in plan.parts:
        if not isinstance(wanted, Wanted):
            part, values = wanted, wanted.values(table)
        elif wanted.kind == "text":
            part, values = _text_score(wanted, scorer, once)
        else:
            part, values = _level_statistics(wanted, scorer, levels[schema.names.index(wanted.sources[0])])
        parts.append(part)
        made.append(values)
    return Learnt(replace(step, parts=tuple(parts)), made)


def _text_score(wanted: Wanted, scorer: Scorer, once: Indices) -> tuple[Part, Matrix]:
    texts = Texts.of(scorer.sample.table, wanted.sources[0])
    sizes = np.bincount(texts.codes[once], minlength=texts.tokens.shape[0]).astype(np.float64)
    most = min(_MOST_TERMS, _MOST_COEFFICIENTS // len(wanted.names))
    words, runs = (_vocabulary(texts.tokens, terms, sizes, most) for terms in (texts.words, texts.runs))
    coefficients, intercepts, cross_fitted = scorer.fit(texts.tf_idf(words, runs))
    return TextScore(wanted.sources, wanted.names, words, runs, coefficients, intercepts), cross_fitted


def _vocabulary(tokens: Any, terms: Counts, sizes: Vector, most: int) -> Vocabulary:
    """The terms that enough rows have. `sizes` are the rows of each distinct text."""
    # No term has more rows than occurrences, which rules out most of them without the product.
    hopeful = np.flatnonzero(terms.matrix.T @ (tokens.T @ sizes) >= FEWEST_ROWS)
    rows = np.zeros(len(hopeful))
    for texts, block in Factored(tokens, terms.matrix[:, hopeful]).blocks():
        block.data[:] = 1
        rows += block.T @ sizes[texts]
    common = np.flatnonzero(rows >= FEWEST_ROWS)
    # Sorted, since the order of first appearance would give away the first rows.
    found = terms.terms.take(hopeful[common])
    order = np.argsort(found.to_numpy(zero_copy_only=False))
    kept = order[np.sort(np.argsort(-rows[common[order]], kind="stable")[:most])]
    return Vocabulary.of(found.take(kept), 1 + np.log((1 + sizes.sum()) / (1 + rows[common[kept]])))


def _level_statistics(wanted: Wanted, scorer: Scorer, common: tuple[str, ...]) -> tuple[Part, Matrix]:
    """Ridge on a level's indicator is its mean, shrunk by as much as held-out rows call for."""
    sample, count = scorer.sample, len(common) + 2
    places = places_among({level: at for at, level in enumerate(common)}, sample.table, wanted.sources[0])
    identity = sparse.eye_array(count, format="csr")
    effects, intercepts, cross_fitted = scorer.fit(Factored(identity[places], identity))
    sizes = np.bincount(places, minlength=count)
    sizes[len(common)] = 1  # each rare level is small, however many there are
    shares = np.log(np.maximum(sizes, 1) / len(sample))
    part = LevelStatistics(
        wanted.sources, wanted.names, common, np.column_stack([shares, effects + intercepts])
    )
    return part, np.column_stack([shares[places], cross_fitted])
