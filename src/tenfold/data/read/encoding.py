"""Which encoding a text file is in, and its bytes as text."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import IO

import chardet

from tenfold.data.read.settings import Request, is_encoding
from tenfold.errors import InputError, quote
from tenfold.findings import notify

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_CODE_PAGES = ("cp1252", "cp1251", "gb18030", "cp932", "cp949")
WINDOW = 1 << 24  # bytes. chardet needs them all in memory, and that of `predict` must not grow with the file
_EXCERPT = 1 << 16  # bytes, in which the warning looks for words
_WORD = 20  # the most letters that the warning shows on each side of one that is not ASCII


def find_encoding(stream: IO[bytes], request: Request) -> str:
    """chardet's answer. A code page is only a guess, so it gets a warning, and yields to the model's own."""
    data = _window(stream)
    encoding = chardet.detect(
        data, max_bytes=WINDOW, include_encodings=_UNICODE + _CODE_PAGES, compat_names=False
    )["encoding"]
    if encoding is None:
        raise InputError(
            "This is not text, a workbook, or a file of Parquet, Feather, Stata, SPSS or SAS. Save the table as "
            "one of those; or, if it is text, give its --encoding."
        )
    if encoding in _UNICODE:
        return "utf-8" if encoding in ("ascii", "utf-8-sig") else encoding
    remembered = request.habits.encoding
    if remembered and is_encoding(remembered) and "utf" not in remembered.lower():
        encoding = remembered
    _show_a_word(data, encoding, request)
    return encoding


@contextmanager
def decoded(stream: IO[bytes], encoding: str) -> Iterator[IO[str]]:
    """The text from its start, without a byte-order mark, and with every line end as a line feed."""
    stream.seek(0)
    text = io.TextIOWrapper(stream, encoding)
    try:
        if text.read(1) != "\ufeff":
            text.seek(0)
        yield text
    except UnicodeError:
        raise InputError(
            f"The text is not valid {encoding} at line {_first_bad_line(stream, encoding)}. The file is damaged "
            "or cut short there, or is in another encoding: save it as UTF-8, or name that with --encoding."
        ) from None
    finally:
        if not stream.closed:
            text.detach()


def _window(stream: IO[bytes]) -> bytes:
    """The whole file; or, of one larger than `WINDOW`, the first part that is not all ASCII."""
    stream.seek(0)
    first = stream.read(WINDOW)
    parts = chain([first], iter(partial(stream.read, WINDOW), b""))
    return next((part for part in parts if not part.isascii()), first)


def _show_a_word(data: bytes, encoding: str, request: Request) -> None:
    """The warning is quiet if the text has one of a model's names or levels, since that proves the guess."""
    foreign = re.search(rb"[\x80-\xff]", data)
    if foreign is None:
        return
    start = max(foreign.start() - _EXCERPT // 2, 0)
    text = data[start : start + _EXCERPT].decode(encoding, errors="replace")
    examples = re.findall(rf"\w{{0,{_WORD}}}[^\0-\x7f]+\w{{0,{_WORD}}}", text) or [""]
    known = chain(request.names, *(request.schema.levels if request.schema else ()))
    notify(
        "encoding",
        f"The file is not UTF-8, and was read as {encoding}. If {quote(examples[0])} is garbled, give --encoding.",
        quiet=any(word in text for word in known if not word.isascii()),
    )


def _first_bad_line(stream: IO[bytes], encoding: str) -> int:
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    stream.seek(0)
    try:
        while chunk := stream.readline(WINDOW):
            line += decoder.decode(chunk).count("\n")
    except UnicodeError:
        pass
    return line
