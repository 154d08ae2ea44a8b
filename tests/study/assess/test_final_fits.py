"""Which rows the saved model has met."""

import pytest

import tenfold
from support import mixed_frame
from tenfold.estimator.family import MAX_ROWS_FOR_FOLDS
from tenfold.report import words


@pytest.mark.parametrize(("test_size", "refitted"), [(None, True), (0.2, False)])
def test_the_methods_say_whether_the_winner_was_refitted_on_its_test_rows(test_size, refitted):
    frame = mixed_frame(n=MAX_ROWS_FOR_FOLDS + 5)
    frame["when"] = range(len(frame))
    study = tenfold.fit(frame, "y", models="ridge", time="when", drop="when", test_size=test_size)
    assert ("was then refitted on all rows" in words.methods(study.results)) == refitted
