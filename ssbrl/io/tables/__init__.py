"""Tables as people and spreadsheets save them. Importing this does not import pandas."""

from ssbrl.io.tables.frames import frame_table, pandas_frame
from ssbrl.io.tables.numerals import readings
from ssbrl.io.tables.reading import parse_table, read_table
from ssbrl.io.tables.table import Table, are_missing, key, tidy
from ssbrl.io.tables.text import text_of
from ssbrl.io.tables.writing import as_written, inert, write_table
