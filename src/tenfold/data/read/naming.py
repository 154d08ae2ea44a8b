"""Which of a file's columns are wanted, and under what names."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from tenfold.data.names import fold
from tenfold.data.read.header import Header, unique_names
from tenfold.data.read.settings import NO_HEADER, Request
from tenfold.errors import InputError, plural, quote, quote_all
from tenfold.findings import notify


def name_columns(header: Header, request: Request) -> list[str]:
    """A distinct name for each column. Under a model, those of its columns are the ones that it knows."""
    names = unique_names(header.written)
    if repeated := [name for name, count in Counter(header.written).items() if name and count > 1]:
        used = (name for name in repeated if name in request.names)
        if needed := [name for name in used if f"{name}_2" not in request.habits.columns]:
            raise InputError(f"More than one column is named {quote_all(needed)}. Give each its own name.")
        renamed = [name for name, own in zip(names, header.written, strict=True) if own and name != own]
        message = (
            f"More than one column is named {quote_all(repeated)}, so the later are {quote_all(renamed)}."
        )
        notify("names", message, renamed, quiet=request.schema is not None)
    if not request.names:
        return names
    strange = set(request.names).isdisjoint(names)
    if header.absent or (request.habits.headerless and strange):
        return _by_position(len(names), header, request)
    return _as_known(names, [*request.names, *request.optional])


def _as_known(names: list[str], known: Sequence[str]) -> list[str]:
    present, wanted = set(names), set(known)
    spare, absent = defaultdict(list), defaultdict(list)
    for name in names:
        if name not in wanted:
            spare[fold(name)].append(name)
    for name in dict.fromkeys(known):
        if name not in present:
            absent[fold(name)].append(name)
    renamed = {spare[key][0]: own[0] for key, own in absent.items() if len(own) == len(spare[key]) == 1}
    if renamed:
        first, own = next(iter(renamed.items()))
        others = f", and likewise for {plural(len(renamed) - 1, 'other')}" if len(renamed) > 1 else ""
        message = f"The column {quote(first)} is taken for {quote(own)}{others}."
        notify("name_case", message, renamed.values(), quiet=True)
    return [renamed.get(name, name) for name in names]


def _by_position(width: int, header: Header, request: Request) -> list[str]:
    """Without names, the columns must be those of the training file, with or without its target."""
    habits = request.habits
    if not (habits.headerless or request.overrides.header == NO_HEADER):
        raise InputError(
            f"It has no header with the names that the model needs, such as {quote_all(request.names, most=3)}. "
            "Add one, or give --header none if the columns are in the training table's order."
        )
    every = list(habits.columns or request.names)
    features = [name for name in request.names if name != request.target]
    for names in (every, [name for name in every if name != request.target], features):
        if len(names) == width:
            if len(names) < len(every) or not header.absent:
                notify("names", f"The columns are taken to be {quote_all(names)}, in order.", quiet=True)
            return names
    raise InputError(
        f"It has {plural(width, 'column')} and no names, but the training table had {len(every):,}. Give the same "
        f"columns in the same order, with or without the target, or add a header with {quote_all(features, most=3)}."
    )
