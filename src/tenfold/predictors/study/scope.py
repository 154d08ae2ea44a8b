"""Which new rows a headline speaks of."""

from tenfold.data.table import Kind
from tenfold.errors import quote
from tenfold.store.records import record

_UNITS = ((730, 365.25, "year"), (1, 1, "day"), (1 / 24, 1 / 24, "hour"), (1 / 1440, 1 / 1440, "minute"))


@record("subjects")
class Subjects:
    """A column whose values repeat, how many it has, and the scores on rows of values that training lacked."""

    column: str
    count: int
    assessment: dict[str, tuple[float, float, float]]


@record("scope")
class Scope:
    """The headline is for new groups of `group`, and for rows up to `ahead` later in `time`, if they are set."""

    group: str | None = None
    time: str | None = None
    ahead: str = ""
    subjects: Subjects | None = None

    @property
    def kind(self) -> str:
        if self.time is None:
            return "rows like these" if self.group is None else "new groups"
        return "later rows" if self.group is None else "later rows of new groups"

    def words(self) -> str:
        """A phrase to follow "on"."""
        text = "later rows" if self.time else "rows" if self.group else "new rows like these"
        if self.group is not None:
            text += f" of new groups of {quote(self.group)}"
        if self.subjects is not None:
            text += f" with the same {self.subjects.count:,} values of {quote(self.subjects.column)}"
        if self.time is not None:
            text += f", up to {self.ahead} ahead" * bool(self.ahead) + f" in {quote(self.time)}"
        return text


def span_in_words(span: float, kind: Kind | None) -> str:
    """A distance in a column of times: days for dates, the column's own units, or steps among its levels."""
    unit = "step" if kind == "category" else ""
    if kind == "date":
        reached = ((each, name) for least, each, name in _UNITS if span >= least)
        length, unit = next(reached, (1 / 86400, "second"))
        span /= length
    number = f"{span:,.0f}" if span >= 10 else f"{span:.2g}"
    return f"{number} {unit}{'s' * (number != '1')}" if unit else number
