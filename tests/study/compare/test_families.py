"""What the families declare, against their estimators and the report."""

import pytest
from sklearn.ensemble import RandomForestRegressor

import tenfold
from tenfold.estimator.base import Estimator
from tenfold.estimator.family import Family
from tenfold.models.foreign.estimators import ForeignRegressor
from tenfold.report.views import VIEWS
from tenfold.study.compare.families import FAMILIES, REGISTERED, family_of

EXPORTED = [getattr(tenfold, name) for name in tenfold.__all__]
ESTIMATORS = [each for each in EXPORTED if isinstance(each, type) and issubclass(each, Estimator)]


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_every_public_estimator_has_a_family_that_agrees_with_it(cls):
    family = family_of(cls())
    assert cls in (family.regressor, family.classifier)
    assert family.gives_tests == cls._gives_tests


def test_every_view_that_a_family_names_is_drawn_and_no_other():
    assert {view for family in REGISTERED for view in family.views} == set(VIEWS)


def test_a_subclass_has_the_family_of_its_base():
    class Mine(tenfold.RandomForestRegressor):
        pass

    assert family_of(Mine()) is FAMILIES["forest"]


def test_a_foreign_estimator_is_not_taken_for_the_family_that_it_resembles():
    assert family_of(ForeignRegressor(RandomForestRegressor())) == Family()
