"""What typing the columns guessed, gathered so that each thing is said once for all columns and batches."""

from collections.abc import Iterable

from tenfold.errors import quote_all
from tenfold.findings import notify


class Notes:
    def __init__(self, names: Iterable[str]) -> None:
        self._positions = {name: position for position, name in enumerate(names)}
        self._shared: dict[tuple[str, str, bool], set[str]] = {}
        self._single: dict[tuple[str, str], str] = {}
        self.spellings: dict[str, set[str]] = {}  # of each column's gaps

    def add(self, kind: str, template: str, column: str, *, quiet: bool = True) -> None:
        """A sentence whose first {} stands for all the columns that it is added for."""
        self._shared.setdefault((kind, template, quiet), set()).add(column)

    def say(self, kind: str, message: str, column: str) -> None:
        """A warning about one column."""
        self._single.setdefault((kind, column), message)

    def gaps(self, spellings: Iterable[str], column: str) -> None:
        if found := set(filter(None, spellings)):
            self.spellings.setdefault(column, set()).update(found)

    def report(self) -> None:
        """In the order of the columns, whichever thread got to each first."""
        order = self._positions.__getitem__
        if gapped := sorted(self.spellings, key=order):
            spellings = sorted(set().union(*self.spellings.values()))
            message = f"Read {quote_all(spellings)} as a gap in {quote_all(gapped)}."
            notify("gaps", message, gapped, quiet=True)
        for (kind, template, quiet), names in sorted(self._shared.items()):
            columns = sorted(names, key=order)
            notify(kind, template.replace("{}", quote_all(columns), 1), columns, quiet=quiet)
        for kind, column in sorted(self._single, key=lambda key: (order(key[1]), key[0])):
            notify(kind, self._single[kind, column], [column])
