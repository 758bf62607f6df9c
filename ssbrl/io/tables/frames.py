"""From a DataFrame or a Parquet file to a Table, whose cells keep their types."""

import os
import re
from dataclasses import replace
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ssbrl import checks
from ssbrl.io.archive import PathLike
from ssbrl.io.tables.table import Table

if TYPE_CHECKING:
    import pandas as pd


def pandas_frame(frame: Any) -> "pd.DataFrame":
    """Return a pandas DataFrame as it is, or convert any that speaks Arrow, as polars' does."""
    import pandas as pd

    if isinstance(frame, pd.DataFrame):
        return frame
    if not hasattr(frame, "__arrow_c_stream__"):
        raise ValueError(
            f"Expected a pandas or polars DataFrame, but got a {type(frame).__name__}."
        )
    arrow = checks.optional_library("pyarrow", "parquet")
    return arrow.table(frame).to_pandas(integer_object_nulls=True)


def frame_table(frame: Any) -> Table:
    frame = pandas_frame(frame)
    if frame.empty:
        raise ValueError("The DataFrame is empty: it needs at least one row.")
    labels = frame.index
    # A named index is a column too, but for the one that Dask adds to number each part's rows.
    named = [x for x in labels.names if x not in (None, "__null_dask_index__", *frame)]
    titles, columns = zip(*frame.reset_index(named).items(), strict=True)
    return Table(
        "The DataFrame",
        list(titles),
        list(map(_cells, columns)),
        lambda row: f"DataFrame row {labels[row]}",
        attrs=frame.attrs,
        categorical=[place for place, column in enumerate(columns) if column.dtype == "category"],
    )


def is_parquet(path: PathLike) -> bool:
    is_path = isinstance(path, str | os.PathLike)
    return is_path and (str(path).lower().endswith((".parquet", ".pq")) or os.path.isdir(path))


def read_parquet(path: PathLike) -> Table:
    """Return the table in a Parquet file, or in a folder of numbered parts."""
    import pandas as pd

    arrow = checks.optional_library("pyarrow", "parquet")
    parquet = checks.optional_library("pyarrow.parquet", "parquet")
    os.stat(path)  # pandas would take an address too, and fetch it.
    try:
        parts = sorted(parquet.ParquetDataset(os.path.abspath(path)).files, key=_numbers_in_order)
        frame = pd.read_parquet(parts, engine="pyarrow", dtype_backend="numpy_nullable")
    except (arrow.ArrowException, OSError, IndexError) as error:
        raise ValueError(f"{path} cannot be read as Parquet: {error}") from None
    if frame.empty:
        raise ValueError(f"{path} has no rows.")
    return replace(frame_table(frame), source=str(path), where=lambda row: f"{path}, row {row}")


def _numbers_in_order(name: str) -> list[str | int]:
    """Return a key by which part.9 comes before part.10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def _cells(column: "pd.Series") -> NDArray[Any]:
    """Return numbers with NaN for a blank, times, or else objects with None for one."""
    import pandas as pd

    kind = column.dtype.kind
    if kind == "f":
        return column.to_numpy(getattr(column.dtype, "numpy_dtype", None), na_value=np.nan)
    if kind == "M":
        return column.to_numpy("datetime64[us]")
    if kind in "bium" and not column.hasnans:
        return column.to_numpy()
    cells: NDArray[Any] = column.to_numpy(object, copy=True)
    cells[column.isna().to_numpy()] = None
    if pd.api.types.infer_dtype(cells) == "decimal":
        cells[:] = [None if cell is None else _number(cell) for cell in cells]
    return cells


def _number(decimal: Decimal) -> int | float:
    """Return a decimal with no places as an integer, since it may be too long for a float."""
    return int(decimal) if decimal.as_tuple().exponent == 0 else float(decimal)
