"""Sizes beyond which a file is refused, before it can exhaust the memory or the disk."""

from tenfold.errors import InputError
from tenfold.runtime import machine

MAX_COLUMNS = 100_000
MAX_CELL = 1_000_000  # characters
MAX_LINE = 32_000_000
MAX_SHEET_CELLS = 50_000_000

# Tables pack 3 to 100 times; a file made to fill the disk packs about 1,000 times.
MAX_PACKING = 250
ALWAYS_UNPACKED = 256_000_000


def check_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise InputError(
            f"There are {count:,} columns, and the limit is {MAX_COLUMNS:,}. Keep fewer, or check --separator."
        )


def check_room(cells: float) -> None:
    """Refuse to read whole what cannot fit. A cell takes 8 bytes in the frame, and about as many on its way there."""
    needed, available = 16 * cells, machine.memory()
    if needed > available:
        raise InputError(
            f"Reading its {cells / 1e6:,.0f} million cells needs about {needed / 1e9:,.1f} GB of memory, and this "
            f"machine has {available / 1e9:,.1f} GB. Keep fewer rows or columns, or read it as a Dask DataFrame, "
            "which the linear estimators fit at any size."
        )


def most_unpacked(packed: int) -> int:
    """The bytes that a file of this size may unpack to."""
    return max(ALWAYS_UNPACKED, MAX_PACKING * packed)


def check_unpacked(unpacked: int, packed: int) -> None:
    if unpacked > most_unpacked(packed):
        raise InputError(
            f"It unpacks to over {ALWAYS_UNPACKED // 10**6} MB and over {MAX_PACKING} times its size, which is "
            "the limit. If you trust it, unpack it or save it as CSV first."
        )
