"""Programs and model files from a release keep working in every later one."""

import re
import zipfile

import pandas as pd
import pytest
from sklearn.base import BaseEstimator

import tenfold
from tools import interface, keep_models

FILES = sorted(keep_models.KEPT.glob("*.tenfold"))


def test_the_public_names_and_signatures_are_those_pinned():
    # After adding to the interface, run `make docs`. A pinned line may only gain optional arguments.
    assert interface.pinned().splitlines() == interface.PINNED.read_text(encoding="utf-8").splitlines()


def test_the_tags_and_fields_of_the_model_file_are_those_pinned():
    # A pinned line may only gain a field that has a default.
    assert interface.records().splitlines() == interface.RECORDS.read_text(encoding="utf-8").splitlines()


def test_every_tag_is_in_a_kept_model():
    used = set()
    for path in FILES:
        with zipfile.ZipFile(path) as archive:
            used.update(re.findall(r'"type": ?"(\w+)"', archive.read("model.json").decode()))
    unused = {line.split()[0] for line in interface.records().splitlines()} - used
    assert unused == {
        "function_kernel"
    }  # it holds code, and has a tag only so that its refusal names the function


def test_the_reference_is_that_of_the_docstrings():
    assert interface.reference() == interface.REFERENCE.read_text(encoding="utf-8"), "run `make docs`"


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_kept_model_opens_whole_and_predicts_as_it_did(path):
    model = tenfold.load(path)
    expected = pd.read_csv(path.with_suffix(".csv"))
    pd.testing.assert_frame_equal(
        keep_models.outputs(model), expected, check_dtype=False, rtol=1e-9, atol=1e-12
    )
    assert "rows" in model.summary()


def test_every_estimator_has_a_kept_model():
    public = {
        name
        for name in tenfold.__all__
        if isinstance(cls := getattr(tenfold, name), type) and issubclass(cls, BaseEstimator)
    }
    assert public | {"study"} == {path.stem.split("-")[1] for path in FILES}
