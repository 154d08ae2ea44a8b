"""The estimators that the contract suite tests. Each family's module here lists its `SUBJECTS`."""

import pkgutil
from dataclasses import dataclass, field
from importlib import import_module


@dataclass(frozen=True)
class Subject:
    """One estimator under contract.

    `tuned` is the estimator as a user would make it, small enough to fit quickly. `fixed` has
    settings that need no tuning. `exempt` maps a contract test's name, less `test_`, to the
    mathematical reason that it cannot hold; `failing_checks` does so for scikit-learn's checks.
    `path` is a parameter and values for it, whose tuning curve must equal refitting at each value.
    """

    tuned: object
    fixed: object
    exempt: dict = field(default_factory=dict)
    failing_checks: dict = field(default_factory=dict)
    path: tuple | None = None
    tolerance: float = 1e-7
    label: str = ""
    positive: bool = False  # it needs a target above 0
    ordered: bool = False  # it needs classes with an order

    @property
    def name(self):
        return type(self.tuned).__name__ + self.label


def all_subjects():
    modules = (import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__))
    return [subject for module in modules for subject in module.SUBJECTS]
