"""The two promises of CONTRIBUTING.md: a release's documented programs and its model files keep working."""

import re

import pandas as pd
import pytest

import tenfold
from tools import interface, keep_models, release_interface

FILES = sorted(keep_models.KEPT.glob("*.tenfold"))
CHANGELOG = interface.ROOT / "CHANGELOG.md"


def test_every_break_of_the_documented_interface_is_in_the_changelog():
    released = release_interface.RELEASED.read_text(encoding="utf-8").splitlines()
    changes = CHANGELOG.read_text(encoding="utf-8") if CHANGELOG.exists() else ""
    named = set(re.findall(r"[\w-]+", " ".join(re.findall(r"`+([^`]+)`+", changes))))
    breaks = release_interface.breaks(released, release_interface.current())
    assert [f"{name} of {place}" for name, place in breaks if name not in named] == []


@pytest.mark.parametrize(
    ("before", "after", "broken"),
    [
        ("m.f(a, b=1, *, c=2)", "m.f(a, b='auto', new=0, *, other=0, c=2)", []),
        ("m.f(a, *, b=1)", "m.f(a, b=1)", []),
        ("m.f(a, b=1)", "m.f(a, new=0, b=1)", ["b"]),
        ("m.f(a, b=1)", "m.f(a, b, *, c)", ["b", "c"]),
        ("m.f(a, *, b=1, **rest)", "m.f(a)", ["b", "rest"]),
        ("m.f(...).lower", "m.f(...).least", ["lower"]),
        ("tenfold fit --folds=10", "tenfold fit --folds=None", []),
        ("tenfold fit --folds=10", "tenfold fit --splits=10", ["--folds"]),
    ],
)
def test_only_a_change_that_stops_a_program_is_a_break(before, after, broken):
    assert [name for name, _ in release_interface.breaks([before], [after])] == broken


def test_the_reference_is_that_of_the_docstrings():
    assert interface.reference() == interface.REFERENCE.read_text(encoding="utf-8"), "run `make docs`"


def test_every_released_estimator_has_a_kept_model():
    released = release_interface.RELEASED.read_text(encoding="utf-8")
    estimators = set(re.findall(r"^tenfold\.(\w+)\.fit\(", released, re.MULTILINE))
    assert estimators | {"study"} <= {path.stem.split("-")[1] for path in FILES}


@pytest.mark.filterwarnings("ignore:.*contains training rows")
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_kept_model_opens_whole_and_predicts_as_it_did(path, tmp_path):
    # Loading refuses a field that it does not know, so a file that opens has lost nothing.
    model, expected = tenfold.load(path), pd.read_csv(path.with_suffix(".csv"))
    tenfold.save(model, tmp_path / "again.tenfold")
    for each in (model, tenfold.load(tmp_path / "again.tenfold")):
        pd.testing.assert_frame_equal(
            keep_models.outputs(each), expected, check_dtype=False, rtol=1e-9, atol=1e-12
        )
        assert "rows" in each.summary()
