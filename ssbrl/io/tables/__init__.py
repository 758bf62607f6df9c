"""Tables as people and spreadsheets save them. Importing this does not import pandas."""

from ssbrl.io.tables.numerals import readings
from ssbrl.io.tables.reading import read_table
from ssbrl.io.tables.table import Table, are_missing, key
from ssbrl.io.tables.writing import write_table
