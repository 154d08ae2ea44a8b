"""What all kinds of derived column share."""

from dataclasses import dataclass
from typing import Literal, get_args

from tenfold.arrays import Matrix
from tenfold.data.table import Kind, Schema, Table
from tenfold.store.records import require

# How a model wants a quantity that goes round, such as the hour. A tree or a spline bends a "plain" number by
# itself. A "smooth" model also needs to know that midnight follows 23:00, and a "linear" one needs every bend.
Form = Literal["plain", "smooth", "linear"]
FORMS: tuple[Form, ...] = get_args(Form)

# Of prose and of columns with many levels, a model keeps nothing that fewer training rows have.
FEWEST_ROWS = 5


@dataclass(frozen=True, eq=False)
class Part:
    """Some derived columns, called `names`, and made of the table's columns called `sources`."""

    sources: tuple[str, ...]
    names: tuple[str, ...]

    def values(self, table: Table) -> Matrix:
        """A column for each name. The table has its own levels, so rare texts are still there to read."""
        raise NotImplementedError

    @property
    def schema(self) -> Schema:
        kind: Kind = "number"
        return Schema(self.names, (kind,) * len(self.names), ((),) * len(self.names))

    def names_for(self, form: Form) -> tuple[str, ...]:
        return self.names

    def check_sources(self, kinds: tuple[str, ...]) -> None:
        """Refuse a loaded part that cannot read sources of these kinds."""
        require(kinds == ("category",), "a column of text")
