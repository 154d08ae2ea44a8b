"""Sizes beyond which a file is refused, before it can exhaust the memory or the disk."""

from tenfold.errors import InputError

MAX_COLUMNS = 100_000
MAX_CELL = 1_000_000  # characters
MAX_LINE = 32_000_000
MAX_SHEET_CELLS = 50_000_000
MAX_PARQUET_CELLS = 2_000_000_000

# Tables pack 3 to 100 times; a file made to fill the disk packs about 1,000 times.
MAX_PACKING = 250
ALWAYS_UNPACKED = 256_000_000


def check_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise InputError(
            f"There are {count:,} columns, and the limit is {MAX_COLUMNS:,}. Keep fewer, or check --separator."
        )


def check_unpacked(unpacked: int, packed: int) -> None:
    if unpacked > max(ALWAYS_UNPACKED, MAX_PACKING * packed):
        raise InputError(
            f"It unpacks to over {ALWAYS_UNPACKED // 10**6} MB and over {MAX_PACKING} times its size, which is "
            "the limit. If you trust it, unpack it or save it as CSV first."
        )
