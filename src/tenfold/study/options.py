"""The settings of the main job, checked before any table is read."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from tenfold.data.families import FAMILY_NAMES, FamilyName
from tenfold.data.read.settings import Overrides
from tenfold.errors import InputError
from tenfold.estimator.family import EVERY_EFFORT
from tenfold.interface.settings import as_list, check_choice, check_count, check_flag, check_number
from tenfold.resampling.scores import CLASSIFICATION_METRICS, REGRESSION_METRICS
from tenfold.runtime.parallel import thread_count


@dataclass(frozen=True)
class Options:
    """Each field is a flag of `tenfold fit` and a keyword of `tenfold.fit`."""

    target: str
    models: tuple[str, ...] | Mapping[str, Any] | None = None
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    task: str | None = None
    metric: str | None = None
    folds: int | None = None
    test_size: float | None = None
    group: str | None = None
    time: str | None = None
    weights: str | None = None
    counts: str | None = None
    positive: Any = None
    cost: tuple[float, float] | None = None
    log_target: bool = False
    seed: int = 0
    jobs: int = -1
    effort: str = "normal"
    family: FamilyName | None = None
    exposure: str | None = None
    order: tuple[str, ...] = ()
    reading: Overrides = Overrides()  # noqa: RUF009 (it is frozen)

    def __post_init__(self) -> None:
        check_choice("--effort", self.effort, EVERY_EFFORT)
        check_count("--folds", self.n_folds(), 2)
        check_count("--seed", self.seed, 0)
        check_flag("--log-target", self.log_target)
        if self.jobs == 0:
            raise InputError("--jobs must be a number of threads, or -1 for every core.")
        thread_count(self.jobs)
        if self.task is not None:
            check_choice("--task", self.task, ("regression", "classification"))
        if self.metric is not None:
            check_choice(
                "--metric", self.metric, (*REGRESSION_METRICS, *CLASSIFICATION_METRICS, "cost", "deviance")
            )
        if self.metric == "cost" and self.cost is None:
            raise InputError("--metric cost needs the costs. Add --cost FN:FP, such as --cost 5:1.")
        self._check_family()
        if self.test_size is not None:
            check_number("--test-size", self.test_size, 0, 1, strict=True)

    def _check_family(self) -> None:
        if self.order and (self.task == "regression" or self.log_target):
            raise InputError("--order is for classes, and cannot go with --task regression or --log-target.")
        if self.family is not None:
            check_choice("--family", self.family, FAMILY_NAMES)
        elif self.exposure is None:
            if self.metric == "deviance":
                raise InputError("--metric deviance needs a family. Add --family, such as --family poisson.")
            return
        clashes = {
            "--log-target": self.log_target,
            "--order": self.order,
            "--task classification": self.task == "classification",
        }
        if flags := [flag for flag, given in clashes.items() if given]:
            raise InputError(
                f"--family and --exposure model the mean of a count or an amount. Leave out {flags[0]}."
            )

    def n_folds(self, *, in_time: bool = False) -> int:
        """A few named models can afford ten folds at the normal effort, and all the default ones five.

        Rows in time always get ten, since fewer stretches show too little of how errors grow.
        """
        if self.folds is not None:
            return self.folds
        named = self.effort == "normal" and self.models is not None
        return 10 if in_time or named or self.effort == "thorough" else 5

    def flags(self) -> list[str]:
        """The settings that differ from the defaults, as words of a command."""
        words = []
        for field in fields(self):
            value, flag = getattr(self, field.name), "--" + field.name.replace("_", "-")
            if value == field.default or field.name in ("jobs", "reading"):
                continue
            if field.name == "cost":
                value = f"{value[0]:g}:{value[1]:g}"
            elif isinstance(value, tuple | Mapping):
                value = ",".join(value)
            words += [flag] if field.name == "log_target" else [flag, shlex.quote(str(value))]
        return words + self.reading.flags()


def as_names(value: Any) -> tuple[str, ...]:
    """One name or several, as text."""
    if value is None:
        return ()
    return tuple(map(str, as_list(value)))
