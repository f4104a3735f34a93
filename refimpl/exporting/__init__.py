"""Files for boards with no Python: a set's bits, and what a rule accepts for each element."""

from refimpl.exporting.table import Table, build_table
from refimpl.exporting.writers import FORMATS, check_target, write_export

__all__ = ["FORMATS", "Table", "build_table", "check_target", "write_export"]
