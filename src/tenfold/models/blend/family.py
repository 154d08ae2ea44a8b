"""The blend in the main job, where it is made of the other candidates."""

from tenfold.estimator.family import EVERY_EFFORT, Family
from tenfold.models.blend.estimators import BlendClassifier, BlendRegressor

BLEND: Family = Family("blend", BlendRegressor, BlendClassifier, efforts=EVERY_EFFORT, views=())
