"""A finished search over settings."""

import numpy as np
import pandas as pd

from tenfold.arrays import Array, Vector
from tenfold.store.records import record, require


@record("tuning")
class Tuning:
    """A finished search. `best`, `one_se` and `chosen` are positions in its grid."""

    settings: dict[str, Array]
    error: Vector
    std_error: Vector
    extras: dict[str, Array]
    method: str
    metric: str
    best: int
    one_se: int
    chosen: int

    def check(self) -> None:
        columns = [*self.settings.values(), self.std_error, *self.extras.values()]
        require(all(column.shape == self.error.shape for column in columns), "tuning columns of one length")
        positions = (self.best, self.one_se, self.chosen)
        require(all(0 <= position < len(self.error) for position in positions), "a choice within the grid")

    def value(self, name: str) -> float:
        """The chosen value of a setting."""
        return float(self.settings[name][self.chosen])

    def describe(self) -> str:
        choice = ", ".join(
            f"{name} = {values[self.chosen]:{'' if values.dtype.kind == 'U' else '.4g'}}"
            for name, values in self.settings.items()
        )
        rule = "" if self.chosen == self.best else " and the one-standard-error rule"
        loss = "1 - auc + log_loss / 20" if self.metric == "auc" else self.metric
        return (
            f"Chose {choice} from {len(self.error)} settings by {self.method}{rule} "
            f"({loss} {self.error[self.chosen]:.4g}, standard error {self.std_error[self.chosen]:.2g})."
        )

    def frame(self) -> pd.DataFrame:
        chosen = np.arange(len(self.error)) == self.chosen
        columns = {**self.settings, "error": self.error, "std_error": self.std_error, **self.extras}
        frame = pd.DataFrame({**columns, "chosen": chosen})
        frame.attrs = {"method": self.method, "metric": self.metric, "settings": list(self.settings)}
        return frame
