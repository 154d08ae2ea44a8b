"""What typing the columns guessed, gathered so that each thing is said once for all columns and batches."""

from collections import defaultdict
from collections.abc import Iterable

from tenfold.errors import quote_all
from tenfold.findings import notify


class Notes:
    def __init__(self) -> None:
        self._shared: dict[tuple[str, str, bool], dict[str, None]] = defaultdict(dict)
        self._single: dict[tuple[str, str], str] = {}
        self._spellings: set[str] = set()
        self._gapped: dict[str, None] = {}

    def add(self, kind: str, template: str, column: str, *, quiet: bool = True) -> None:
        """A sentence whose first {} stands for all the columns that it is added for."""
        self._shared[kind, template, quiet][column] = None

    def say(self, kind: str, message: str, column: str) -> None:
        """A warning about one column."""
        self._single.setdefault((kind, column), message)

    def gaps(self, spellings: Iterable[str], column: str) -> None:
        if found := set(filter(None, spellings)):
            self._spellings |= found
            self._gapped[column] = None

    def report(self) -> None:
        if self._gapped:
            message = f"Read {quote_all(sorted(self._spellings))} as a gap in {quote_all(self._gapped)}."
            notify("gaps", message, self._gapped, quiet=True)
        for (kind, template, quiet), columns in self._shared.items():
            notify(kind, template.replace("{}", quote_all(columns), 1), columns, quiet=quiet)
        for (kind, column), message in self._single.items():
            notify(kind, message, [column])
