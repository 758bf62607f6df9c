"""From a file to its text: UTF-8, perhaps compressed."""

import bz2
import gzip
import lzma
import os
import zipfile
from pathlib import Path
from typing import IO, Any

from ssbrl.io.archive import PathLike

MAX_BYTES = 500_000_000
_RESAVE = 'Save it as UTF-8 text ("CSV UTF-8" in a spreadsheet).'


def _open_zipped(path: PathLike, _mode: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as folder:
        names = [x for x in folder.namelist() if not x.startswith("__MACOSX/") and x[-1] != "/"]
        if len(names) != 1:
            raise ValueError(f"it must hold one file, but holds {len(names)}. Unpack the table.")
        return folder.open(names[0])


_OPENERS: dict[str, Any] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zipped,
}


def bytes_of(path: PathLike) -> bytes:
    """Return a file's bytes, unpacked if its name says that it is compressed."""
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"Expected the path of a file, but got a {type(path).__name__}.")
    data = b""
    # A pipe or an archive has no size to ask for.
    if (size := os.stat(path).st_size) <= MAX_BYTES:
        try:
            with _OPENERS.get(Path(path).suffix.lower(), open)(path, "rb") as file:
                data = file.read(MAX_BYTES + 1)
        except Exception as error:  # Each kind of compression has its own.
            raise ValueError(f"{path} cannot be read: {error}") from None
    if max(size, len(data)) > MAX_BYTES:
        raise ValueError(
            f"{path} is past the limit of {MAX_BYTES // 10**6} MB for a table. Drop the columns "
            "that are not needed, or save it as Parquet."
        )
    return data


def text_of(data: bytes, path: PathLike) -> str:
    """Return the text in the bytes of a file, with one kind of line ending."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path}, line {line}: this is not UTF-8. {_RESAVE}") from None
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    # pandas would silently cut a cell short at a NUL.
    if (at := text.find("\0")) >= 0:
        line = text.count("\n", 0, at) + 1
        raise ValueError(f"{path}, line {line}: text cannot hold a NUL character. {_RESAVE}")
    return text
