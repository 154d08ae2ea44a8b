"""Random tables in random dialects come back equal, and damaged files give an error that explains."""

import csv
import gzip
import io
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

from tenfold import InputError

LEVELS = ["ash", "red oak", "Köln", "a,b", "x;y", 'say "hi"', "two\nlines", "p|q", "None"]
MISJUDGED_SEED = 15  # chardet takes this table's "Köln" for Shift-JIS


def random_table(rng):
    n = int(rng.integers(3, 40))
    makers = [
        lambda: np.round(rng.normal(size=n) * 10.0 ** rng.integers(0, 7), rng.integers(1, 5)),
        lambda: rng.integers(-(10 ** rng.integers(1, 8)), 10**4, n).astype(float),
        lambda: (np.datetime64("2020-01-01") + rng.integers(0, 900, n)).astype("datetime64[us]"),
        lambda: rng.choice(LEVELS, n),
    ]
    kinds = rng.permutation([0, *rng.integers(0, 4, rng.integers(1, 6))])
    frame = pd.DataFrame(
        {f"name {letter}": makers[kind]() for letter, kind in zip("abcdef", kinds, strict=False)}
    )
    gaps = rng.random(frame.shape) < 0.1
    gaps[:, 0] = gaps[:2] = gaps[-1] = False
    return frame.mask(gaps)


def write(frame, rng):
    """The file's bytes, and the overrides that leave nothing open."""

    def pick(*options):
        return options[rng.integers(len(options))]

    separator, decimal, minus = pick(*",;\t|"), pick(*".,"), pick("-", "−")
    thousands = pick("", "", "\xa0", "," if decimal == "." else ".")
    dates, gap = pick("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y"), pick("", "NA", "?", "#N/A")

    def spell(cell):
        if pd.isna(cell):
            return gap
        if isinstance(cell, float):
            return f"{cell:,.15g}".translate({ord(","): thousands, ord("."): decimal, ord("-"): minus})
        return cell if isinstance(cell, str) else cell.strftime(dates)

    stream, extra = io.StringIO(), pick([], [], [""])
    quoting, end = pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL), pick("\n", "\r\n")
    writer = csv.writer(stream, delimiter=separator, quoting=quoting, lineterminator=end)
    writer.writerows(pick([], [], [["A title"], []]))
    writer.writerows([*map(spell, row), *extra] for row in [frame.columns, *frame.itertuples(index=False)])
    writer.writerows(pick([], [], [[], ["Source: made up"]]))
    encoding = pick("utf-8", "utf-8-sig", "utf-16", "cp1252" if minus == "-" else "utf-8")
    content = stream.getvalue().encode(encoding)
    return pick(content, content, gzip.compress(content)), {"decimal": decimal, "day_first": dates[1] != "m"}


@pytest.mark.parametrize("seed", range(80))
def test_a_random_table_comes_back_equal_or_the_message_names_the_option(read, seed):
    rng = np.random.default_rng(seed)
    frame = random_table(rng)
    content, overrides = write(frame, rng)
    if seed == MISJUDGED_SEED:
        read(content, **overrides)
        assert "--encoding" in read.warnings
        content = (gzip.decompress(content) if content[0] == 0x1F else content).decode("cp1252").encode()
    try:
        found = read(content)
        doubt = "--decimal" in read.warnings
    except InputError as error:
        doubt = "--decimal point or" in str(error) or "--day-first or" in str(error)
        if not doubt:
            raise
    pd.testing.assert_frame_equal(
        read(content, **overrides) if doubt else found, frame, check_dtype=False, rtol=0, atol=0
    )


@pytest.mark.parametrize(
    "start", [b"", b"\x1f\x8b", b"PK\x03\x04", b"PAR1\x15", b"\xd0\xcf\x11\xe0", b"\xff\xfe"]
)
def test_random_bytes_are_refused(read, start):
    for seed in range(10):
        with pytest.raises(InputError, match=r"table\.csv"):
            read(start + np.random.default_rng(seed).bytes(2000))


@pytest.mark.parametrize("kind", ["gzip", "parquet", "xlsx"])
def test_a_packed_file_that_is_cut_short_is_refused(read, kind):
    frame, stream = random_table(np.random.default_rng(0)), io.BytesIO()
    {
        "gzip": lambda to: frame.to_csv(to, compression="gzip"),
        "parquet": frame.to_parquet,
        "xlsx": frame.to_excel,
    }[kind](stream)
    content = stream.getvalue()
    for size in np.linspace(8, len(content) - 1, 12, dtype=int):
        with pytest.raises(InputError, match="cut short"):
            read(content[:size])


def test_jumbled_text_gives_a_table_or_an_input_error(read):
    rng, outcomes = np.random.default_rng(0), []
    pieces = [*',,,;\t"\n\n\n .-#%(\0', "1", "23", "a", "é", "NA", "Total", "1/2/2024", "e9", "inf", "٣"]
    for _ in range(250):
        with suppress(InputError):
            outcomes.append(
                read("".join(pieces[at] for at in rng.integers(len(pieces), size=rng.integers(1, 40))))
            )
    assert 20 < len(outcomes) < 250
    assert all(len(frame) and frame.columns.is_unique for frame in outcomes)
