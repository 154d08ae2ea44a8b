"""A frame as the bytes of each format that has a writer."""

import bz2
import gzip
import io
import lzma
import tempfile
import zipfile
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyreadstat


def by_path(write, frame, **options):
    with tempfile.TemporaryDirectory() as folder:
        write(frame, path := str(Path(folder, "table")), **options)
        return Path(path).read_bytes()


def csv(frame):
    return frame.to_csv(index=False).encode()


def xlsx(frame):
    frame.to_excel(stream := io.BytesIO(), index=False, engine="openpyxl")
    return stream.getvalue()


def arrow(frame, new=pa.ipc.new_file, compression="zstd"):
    table, stream = pa.Table.from_pandas(frame), io.BytesIO()
    with new(stream, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table, max_chunksize=max(len(table) // 3, 1))
    return stream.getvalue()


def zipped(entries):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return stream.getvalue()


PACKINGS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": partial(pa.compress, codec="zstd", asbytes=True),
    "zip": lambda content: zipped({"table": content}),
}
WRITERS = {
    "csv": csv,
    "xlsx": xlsx,
    "parquet": lambda frame: frame.to_parquet(),
    "feather": arrow,
    "arrows": partial(arrow, new=pa.ipc.new_stream, compression=None),
    "jsonl": lambda frame: frame.to_json(orient="records", lines=True, date_format="iso").encode(),
    "dta": partial(by_path, pyreadstat.write_dta),
    "sav": partial(by_path, pyreadstat.write_sav, row_compress=True),
    "zsav": partial(by_path, pyreadstat.write_sav, compress=True),
    "por": partial(by_path, pyreadstat.write_por),
    "xpt": partial(by_path, pyreadstat.write_xport),
    **{name: lambda frame, pack=pack: pack(csv(frame)) for name, pack in PACKINGS.items()},
}
