"""The paper's submission workbook: records as an annotation file."""

import io

import polars as pl

from data_contracts.corpus.annotations import CHINESE_NAMES, normalize_class_key
from data_contracts.errors import TableFormatError

_MAX_ROW_COUNT = 1_048_575  # Excel's limit, less the header row.


def build_submission_workbook(records: pl.LazyFrame) -> bytes:
    """Build an xlsx file from rows of `activity_records`, with times in Unix ms."""
    import openpyxl  # Slow to import, and most commands do not need it.
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    times = pl.col("start_time", "end_time").dt.epoch("ms")
    rows = records.select("user_id", "activity", times).head(_MAX_ROW_COUNT + 1).collect()
    if len(rows) > _MAX_ROW_COUNT:
        raise TableFormatError(f"A workbook is limited to {_MAX_ROW_COUNT:,} records. Filter, or use --format csv.")
    if names := list(filter(ILLEGAL_CHARACTERS_RE.search, {*rows["user_id"], *rows["activity"]})):
        raise TableFormatError(f"A workbook cannot store the control character in {names[0]!r}. Use --format csv.")
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet("records")
    for column in "ABCD":
        sheet.column_dimensions[column].width = 18

    def build_cell(value: str | int) -> object:
        cell = WriteOnlyCell(sheet, value)
        # Otherwise the user id =1+1 would be a formula, and times would be rounded on screen and in CSV exports.
        cell.data_type = "s" if isinstance(value, str) else "n"
        cell.number_format = "@" if isinstance(value, str) else "0"
        return cell

    sheet.append(["user_id", "category", "start", "end"])
    for user_id, activity, start_ms, end_ms in rows.iter_rows():
        category = CHINESE_NAMES.get(normalize_class_key(activity), activity)
        sheet.append([build_cell(value) for value in (user_id, category, start_ms, end_ms)])
    buffer = io.BytesIO()
    workbook.save(buffer)
    return buffer.getvalue()
