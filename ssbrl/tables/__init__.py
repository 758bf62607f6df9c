"""Tables as people and spreadsheets save them. Importing this does not import pandas."""

from ssbrl.tables.numerals import readings
from ssbrl.tables.reading import read_table
from ssbrl.tables.table import Table, are_missing, key
from ssbrl.tables.writing import write_table

__all__ = ["Table", "are_missing", "key", "read_table", "readings", "write_table"]
