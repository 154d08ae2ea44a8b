"""How times are taken in the zone that their column had in training.

| training        | a time with a zone                | a time without one                |
|-----------------|-----------------------------------|-----------------------------------|
| no zone         | the clock that it shows           | as it is                          |
| a named zone    | converted to that zone            | a local time of that zone         |
| written offsets | its own offset, unless it is UTC  | its clock, at the usual offset    |

Each rule looks at one row only, so a row is taken alike alone and in any batch.
"""

import numpy as np

from tenfold.arrays import Mask, Vector
from tenfold.data.stamps import Stamps
from tenfold.data.zones import Zone, as_days, as_duration
from tenfold.errors import InputError, quote
from tenfold.findings import notify


def in_zone(stamps: Stamps, zone: Zone, name: str) -> tuple[Vector, Vector | None]:
    """Each time as days since 1970 in UTC, and its offset. Without a zone, the days are the clock's."""
    known = ~np.isnat(stamps.moments)
    naive = known & np.isnan(stamps.offsets)
    aware = known & ~naive
    if zone.is_naive:
        if aware.any():
            _say(
                name, "had no time zone in training, so times with one are taken by the clock that they show"
            )
        return as_days(stamps.clocks), None
    offsets = np.zeros(len(known))
    if aware.any():
        offsets[aware] = (_converted if zone.name else _as_written)(stamps, aware, zone, name)
    moments = stamps.moments.copy()
    if naive.any():
        _say(name, f"is in {zone}, so times without a zone are taken as local times there")
        offsets[naive] = zone.offsets_of_clocks(moments[naive])
        moments[naive] -= as_duration(offsets[naive])
    return as_days(moments), offsets


def _converted(stamps: Stamps, rows: Mask, zone: Zone, name: str) -> Vector:
    if stamps.declared == zone:
        return stamps.offsets[rows]
    offsets = zone.offsets_at(stamps.moments[rows])
    if (offsets != stamps.offsets[rows]).any():
        _say(name, f"was in {zone} in training, so times in other zones are converted to it")
    return offsets


def _as_written(stamps: Stamps, rows: Mask, zone: Zone, name: str) -> Vector:
    """Offsets do not say where a clock is, so a new one may be summer time or another city. It is believed.

    UTC is the exception, since programs convert to it whatever the local time was.
    """
    offsets = stamps.offsets[rows]
    in_utc = (offsets == 0) & (0 not in zone.offsets)
    if not np.isin(offsets[~in_utc], zone.offsets).all():
        _say(name, f"was in {zone} in training. Times with other offsets keep the clock that they show")
    if not in_utc.any():
        return offsets
    remedy = "Write each time as its local clock showed it, with its offset or with none."
    if len(zone.offsets) > 1:
        row = np.flatnonzero(rows)[np.argmax(in_utc)] + 1
        raise InputError(
            f"Column {quote(name)} had local times in training ({zone}), but row {row} is in UTC, which does "
            f"not tell its local time. {remedy}"
        )
    message = (
        f"{quote(name)} was in {zone} in training, so times in UTC are converted to that. They are an hour "
        f"out if the clocks have changed since. {remedy}"
    )
    notify("utc_times", message, [name])
    return np.where(in_utc, zone.usual_offset, offsets)


def _say(name: str, assumption: str) -> None:
    notify("time_zone", f"{quote(name)} {assumption}.", [name], quiet=True)
