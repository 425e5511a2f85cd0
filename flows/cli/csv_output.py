"""CSV on stdout, for the commands that produce rows one at a time."""

import csv
import sys
from collections.abc import Iterable

from tasks.serving.csv_escaping import escape_formula


def print_csv_rows(rows: Iterable[Iterable[object]]) -> None:
    """Print `rows` as CSV, with formula-like text escaped. It can be called repeatedly to append rows."""
    escaped_rows = ([escape_formula(value) if isinstance(value, str) else value for value in row] for row in rows)
    csv.writer(sys.stdout, lineterminator="\n").writerows(escaped_rows)
