"""Tables as people and spreadsheets save them. Importing this does not import pandas."""

from ssbrl.tables.reading import read_table
from ssbrl.tables.table import MISSING, Table, key
from ssbrl.tables.writing import write_table

__all__ = ["MISSING", "Table", "key", "read_table", "write_table"]
