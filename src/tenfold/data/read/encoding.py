"""Which encoding a text file is in: by its mark, else strict UTF-8, else the likeliest of a short list."""

import codecs
import re
from collections.abc import Collection
from typing import IO

import charset_normalizer

from tenfold.data.read.settings import is_encoding
from tenfold.data.read.source import peek
from tenfold.errors import InputError, quote
from tenfold.findings import notify

_SAMPLE = 1 << 16
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}

# charset-normalizer has little to go on in a table of numbers with a few words. These are the signs that
# it chose wrongly: words that mix scripts or letter cases, and characters that nobody types.
_RARE = r"[ƒ‚„†‡ˆ‰‹›˜¤¦¨¬¯¶¸÷ÐÞ]"
_HAN_IN_A_WORD = r"[A-Za-z][\u4e00-\u9fff][a-z]|[A-Za-z][a-z][\u4e00-\u9fff]|\b[\u4e00-\u9fff][a-z]{2}"
_GARBLED = {
    "cp1252": rf"{_RARE}|[¡-ÿ]{{3}}|(?<![A-Za-z])[¡-ÿ]{{2}}(?![A-Za-z])|[a-zß-ÿ][À-ÖØ-Þ]",
    "cp1251": rf"{_RARE}|[A-Za-z][Ѐ-ӿ]|[Ѐ-ӿ][A-Za-z]|[а-я][А-Я]|[А-Я]{{2}}[а-я]|[ЂЃЅЉ-ЌЏђѓѕљ-ќџ]|[±µ»§©®°·№][Ѐ-ӿ]",
    "gb18030": rf"{_HAN_IN_A_WORD}|[\ue000-\uf8ff]",
    "cp932": rf"{_HAN_IN_A_WORD}|[\ue000-\uf8ff\uff61-\uff9f\x80]",
}


def find_encoding(stream: IO[bytes], remembered: str | None = None, known: Collection[str] = ()) -> str:
    """`remembered` is the encoding of a model's training file, and `known` are its names and levels."""
    head = peek(stream, _SAMPLE)
    encoding = next((name for mark, name in _MARKS.items() if head.startswith(mark)), _bare_utf16(head))
    _refuse_binary(head.decode(encoding or "latin-1", errors="replace"))
    if encoding is not None:
        return encoding
    if first_bad_line(stream, "utf-8") is None:
        return "utf-8"
    sample = _foreign_lines(stream)
    as_utf8 = sample.decode(errors="replace")
    if len(re.findall(r"[^\0-\x7f\ufffd]", as_utf8)) > 3 * as_utf8.count("\ufffd"):
        raise undecodable(stream, "utf-8")
    texts = _decodings(sample, remembered)
    if not texts:
        raise InputError("Its encoding is not one of the usual ones. Name it with --encoding.")
    words = [word for word in known if not word.isascii()][:1000]
    encoding = min(
        texts, key=lambda name: (-sum(word in texts[name] for word in words), _garbled(texts[name], name))
    )
    example = re.findall(r"\w{0,20}[^\0-\x7f]+\w{0,20}", texts[encoding]) or [""]
    notify(
        "encoding",
        f"The file is not UTF-8, and was read as {encoding}. If {quote(example[0])} is garbled, give --encoding.",
        quiet=any(word in texts[encoding] for word in words),
    )
    return encoding


def undecodable(stream: IO[bytes], encoding: str) -> InputError:
    return InputError(
        f"The text is not valid {encoding} at line {first_bad_line(stream, encoding) or 1}. The file is damaged "
        "or cut short there, or is in another encoding: save it as UTF-8, or name that with --encoding."
    )


def first_bad_line(stream: IO[bytes], encoding: str) -> int | None:
    decoder = codecs.getincrementaldecoder(encoding)()
    stream.seek(0)
    try:
        while chunk := stream.read(1 << 20):
            if not (encoding == "utf-8" and chunk.isascii() and not decoder.getstate()[0]):
                decoder.decode(chunk)
        decoder.decode(b"", final=True)
    except UnicodeError as error:
        end = stream.tell() - len(getattr(error, "object", b"")) + getattr(error, "start", 0)
        stream.seek(0)
        return 1 + sum(stream.read(min(1 << 20, end - at)).count(b"\n") for at in range(0, end, 1 << 20))
    return None


def _bare_utf16(head: bytes) -> str | None:
    """Without a mark, UTF-16 shows in the zero byte beside each digit and separator."""
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > max(len(head) / 8, 10 * min(even, odd)):
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _refuse_binary(text: str) -> None:
    controls = len(re.findall(r"[\x01-\x08\x0e-\x19\x1c-\x1e]", text))
    if controls > len(text) / 50 or text.count("\0") > len(text) / 2:
        raise InputError("This is not text, a workbook or a Parquet file. Save the table as one of those.")


def _foreign_lines(stream: IO[bytes]) -> bytes:
    """The first lines that are not ASCII: only they tell encodings apart."""
    stream.seek(0)
    sample = bytearray()
    while len(sample) < _SAMPLE and (line := stream.readline(1 << 24)):
        if not line.isascii():
            sample += line
    return bytes(sample)


def _decodings(sample: bytes, remembered: str | None) -> dict[str, str]:
    """The sample in each encoding that it is valid in, likeliest first."""
    matches = charset_normalizer.from_bytes(sample, cp_isolation=list(_GARBLED))
    usable = [remembered] if remembered and is_encoding(remembered) and "utf" not in remembered else []
    texts = {}
    for name in (*usable, "cp1252", *(match.encoding for match in matches), *_GARBLED):
        try:
            texts[name] = sample.decode(name)
        except UnicodeError:
            continue
    return texts


def _garbled(text: str, encoding: str) -> int:
    signs = len(re.findall(_GARBLED[encoding], text)) if encoding in _GARBLED else 0
    if encoding == "gb18030":
        # Nearly any bytes are valid in it. Everyday Chinese fits the older GB2312, mostly in its first level.
        older = text.encode("gb2312", errors="ignore")
        second_level = sum(pair[0] >= 0xD8 for pair in re.findall(rb"[\x80-\xff].", older))
        signs += len(text) - len(older.decode("gb2312")) + second_level
    return signs
