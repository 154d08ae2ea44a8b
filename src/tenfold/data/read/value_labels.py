"""The codes of a Stata or SPSS column as the levels that its value labels name."""

from collections import Counter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tenfold.data.read.cells import tidy
from tenfold.data.read.settings import Request, numeric_markers
from tenfold.errors import quote, quote_all
from tenfold.findings import notify


class ValueLabels:
    """One column's labels. Whether it holds levels or numbers is decided once, so that all batches agree."""

    def __init__(self, name: str, labels: dict[Any, str], request: Request) -> None:
        self._name, self._request = name, request
        self._labels = {code: tidy(label) for code, label in labels.items() if tidy(label)}
        self._counts = Counter(self._labels.values())
        self._as_levels: bool | None = None

    def apply(self, cells: Any) -> Any:
        """Ordered levels, in the order of their codes; or the codes, if the labels name only a few of them."""
        is_text = cells.type == pa.string()
        gaps = self._request.gaps
        marked = {*(("", *gaps) if is_text else numeric_markers(gaps))}
        marked.update(code for code, label in self._labels.items() if label in gaps)
        present = pc.unique(cells).drop_null().to_pylist()
        if dropped := [code for code in present if code in marked]:
            cells = pc.if_else(pc.is_in(cells, pa.array(dropped, cells.type)), None, cells)
        codes = sorted(code for code in present if code not in marked)
        if self._as_levels is None:
            self._as_levels = self._as_in_training()
        if self._as_levels is None:
            self._as_levels = self._decide(codes, is_text)
        if not self._as_levels:
            return cells
        positions = pc.index_in(cells, pa.array(codes, cells.type))
        levels = pa.array(map(self._level, codes), pa.string())
        return pa.DictionaryArray.from_arrays(positions, levels, ordered=True)

    def _level(self, code: Any) -> str:
        """Different codes stay apart, so a label that several share is followed by the code."""
        label = self._labels.get(code)
        if label is None:
            return f"({_spelled(code)})" if _spelled(code) in self._counts else _spelled(code)
        return label if self._counts[label] == 1 else f"{label} ({_spelled(code)})"

    def _as_in_training(self) -> bool | None:
        """Whether a model knows the column by its labels, or None if it does not know it."""
        schema = self._request.schema
        if schema is None:
            return None
        for name, levels in zip(schema.names, schema.levels, strict=True):
            if name.casefold() == self._name.casefold():
                return not set(levels).isdisjoint([*self._counts, *map(self._level, self._labels)])
        return None

    def _decide(self, codes: list[Any], is_text: bool) -> bool:
        labelled = [code for code in codes if code in self._labels]
        bare = [_spelled(code) for code in codes if code not in self._labels]
        if not labelled:
            return False
        name = quote(self._name)
        if len(labelled) <= len(bare) and not is_text:
            shown = ", ".join(f"{_spelled(code)} is {quote(self._labels[code])}" for code in labelled[:3])
            self._say(
                f"Only some values of {name} have labels ({shown}), so it is read as numbers. If one marks a gap, "
                f"give its label, as in --gaps {quote(self._labels[labelled[-1]])}."
            )
            return False
        if bare:
            self._say(f"In {name}, {quote_all(bare)} had no label, so each such code is a level of its own.")
        if shared := [self._level(code) for code in labelled if self._counts[self._labels[code]] > 1]:
            self._say(f"In {name}, several codes have one label. They stay apart, as {quote_all(shared)}.")
        return True

    def _say(self, message: str) -> None:
        notify("value_labels", message, [self._name], quiet=self._request.schema is not None)


def _spelled(code: Any) -> str:
    return code if isinstance(code, str) else f"{code:.15g}"
