"""What a family tells the main job about itself, and the sizes of a table from which it judges."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Literal, NamedTuple

from tenfold.data.blueprint import MAX_LEVELS
from tenfold.data.families import ResponseFamily
from tenfold.data.features.part import Form
from tenfold.data.sample import Sample
from tenfold.estimator.base import Estimator
from tenfold.estimator.tuning import can_leave_rows_out

# Above this many rows, one validation part judges candidates well enough.
MAX_ROWS_FOR_FOLDS = 20_000

EVERY_EFFORT = ("quick", "normal", "thorough")

# By default, a model that gives tests drops incomplete rows and keeps every level. Both can cost accuracy,
# so a candidate does neither. Its tests then come from a second fit: see `study.assess.inference`.
TO_PREDICT: dict[str, Any] = {"missing": "fill", "max_levels": MAX_LEVELS}


@dataclass(frozen=True)
class Shape:
    """`terms` is about the width of the numeric design, and `fits` how often each candidate is fitted."""

    rows: int
    columns: int
    numeric: int
    terms: int
    classes: int
    fits: int
    dependent: bool  # tuning needs folds, and cannot leave single rows out
    effort: str = "normal"
    counts: bool = False  # the target is of whole numbers from 0 or 1
    family: ResponseFamily | None = None
    exposure: str | None = None
    mean_exposure: float = 1.0
    order: tuple[Any, ...] | None = None  # the classes from the lowest, if they have an order

    @classmethod
    def of(cls, sample: Sample, fits: int, effort: str = "normal") -> "Shape":
        schema = sample.table.schema
        levels = sum(max(min(len(levels), MAX_LEVELS), 1) for levels in schema.levels)
        terms, numeric = levels + int(sample.table.has_gaps.sum()), len(schema) - len(schema.categories)
        dependent = not can_leave_rows_out("auto", sample)
        counts = sample.classes is None and sample.y.min() in (0, 1) and not (sample.y % 1).any()
        exposure = 1.0 if sample.table.exposure is None else float(sample.table.exposure.mean())
        sizes = len(sample), len(schema), numeric, terms, sample.n_classes
        return cls(*sizes, fits, dependent, effort, counts, sample.family, mean_exposure=exposure)

    def loss(self) -> dict[str, Any]:
        """The settings that give boosting or the network the family's loss."""
        if self.family is None:
            return {}
        if self.family.theta < float(
            "inf"
        ):  # they learn rates, whose theta is that of counts over the exposure
            return {"loss": "negative_binomial", "theta": self.family.theta / self.mean_exposure}
        return {"loss": "gamma" if self.family.name == "gamma" else "poisson"}


class Memory(NamedTuple):
    """In bytes: the `least` and the `most` that a fit takes while it runs, and what is `kept` of it."""

    least: float
    most: float
    kept: float = 0


def design_memory(model: Any, shape: Shape, extra_terms: int = 0) -> Memory:
    """A fit needs its numeric design, and may make two more copies of it."""
    column = 8 * shape.rows
    return Memory(column * (shape.terms + extra_terms), column * (3 * shape.terms + extra_terms))


def count_or(setting: Any, otherwise: int) -> int:
    """A setting that may also be None, "auto" or a list, as a count."""
    return int(setting) if isinstance(setting, Integral) else otherwise


@dataclass(frozen=True)
class Family:
    """A method, as the main job sees it. The defaults suit an estimator of which nothing is known."""

    # The name in --models and on the leaderboard. Without one, it runs only as a user's own instance.
    name: str | None = None
    regressor: type[Estimator[Any]] | None = None
    classifier: type[Estimator[Any]] | None = None
    # The arguments of either class for a table of this shape.
    settings: Callable[[Shape], Mapping[str, Any]] = lambda shape: {}

    # The efforts at which it runs without being named, and a reason to leave it out even so.
    efforts: tuple[str, ...] = ("normal", "thorough")
    # Whether the target is of its kind. If not, it is no default, and nothing is said.
    suits: Callable[[Shape], bool] = lambda shape: True
    unsuitable: Callable[[Shape], str | None] = lambda shape: None
    # Whether its estimator takes the `order` of the classes, and cannot run without one.
    needs_order: bool = False
    # The rough seconds of one tuned fit on one core, right to a factor of two or three. It comes from
    # the shape and never from the clock, so that runs repeat.
    cost: Callable[[Shape], float] = lambda shape: 0.0
    # It is given the unfitted estimator too, since a user's own may have any settings.
    memory: Callable[[Any, Shape], Memory] = design_memory
    # How far a single fit spreads its own work. "cluster" includes threads.
    spreads_over: Literal["threads", "cluster"] | None = None
    # Whether even a tiny fit spends its time in compiled code, so that threads speed it up.
    compiled: bool = False

    # The form in which it takes derived columns that go round, such as the hour.
    form: Form = "smooth"
    # What a quick fit can find in a column that is on trial: a "trend", or a "level" that wanders.
    # Of the families that are running, the last of each kind is the scout.
    scout: Literal["trend", "level"] | None = None
    # Whether its coefficients have tests or intervals, and the settings that they need with weights.
    gives_tests: bool = False
    weighted_tests: Mapping[str, Any] = field(default_factory=dict)
    # Whether a person can read the fitted model, as coefficients, curves or rules.
    readable: bool = False
    # If its score stands beside every headline, what the report calls it there.
    reference: str | None = None
    # What the report draws of a fit: keys of `report.views.VIEWS`.
    views: tuple[str, ...] = ("tuning",)
