"""A frame that was read without its model cannot silently mean something else to it."""

import numpy as np
import pandas as pd
import pytest

from tenfold.data.convert import to_table
from tenfold.data.read.guesses import as_trained
from tenfold.data.read.settings import Habits
from tenfold.findings import collecting

SCHEMA = to_table(pd.DataFrame({"mass": [1.0, 2.0], "land": ["NA", "US"]})).schema
HABITS = Habits(separator=";", decimal=".", gaps=("-200", "none given"), units={"mass": "kg"})


@pytest.mark.parametrize(
    ("row", "said"),
    [
        ("5 lb;US", 'had "lb" where training had "kg"'),
        ("5;NA", '"NA" was read as a gap'),
        ("1,234;US", "a decimal comma was assumed"),
        ("1,25 kg;US", None),
        ("NA;US", None),
    ],
)
def test_a_reading_that_differs_from_training_gets_a_warning(read, row, said):
    frame = read(f"mass;land\n{row}\n").head(1)[["land", "mass"]]
    with collecting() as findings:
        as_trained(frame, SCHEMA, HABITS, "the model")
    assert [said in each.message and not each.quiet for each in findings] == [True] * (said is not None)


def test_remembered_markers_are_gaps_in_a_frame():
    frame = pd.DataFrame({"mass": [-200.0, 3.0], "land": ["US", "none given"]})
    table = as_trained(frame, SCHEMA, HABITS, "the model")
    assert np.isnan(table.values).tolist() == [[True, False], [False, True]]
    assert frame["mass"][0] == -200
