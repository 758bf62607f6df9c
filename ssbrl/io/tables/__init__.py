"""Tables as people and spreadsheets save them. Importing this does not import pandas."""

from ssbrl.io.tables.frames import frame_table, is_parquet, read_parquet
from ssbrl.io.tables.numerals import readings
from ssbrl.io.tables.reading import last_row_start, parse_table, read_table, text_of
from ssbrl.io.tables.table import Table, are_missing, key, tidy
from ssbrl.io.tables.writing import as_written, inert, write_table
