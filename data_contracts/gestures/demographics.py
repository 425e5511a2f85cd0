"""Handedness of the subjects of gesture sequences."""

from pathlib import Path

from data_contracts.io.spreadsheet import read_sheet

_IS_LEFT = {"0": True, "0.0": True, "left": True, "1": False, "1.0": False, "right": False}


def read_left_handedness(path: Path) -> dict[str, bool]:
    """Read a demographics table, and return whether each subject is left-handed."""
    is_left_by_subject: dict[str, bool] = {}
    for row in read_sheet(path, ["subject", "handedness"]):
        if (is_left := _IS_LEFT.get(row["handedness"].casefold())) is None:
            raise row.build_error(f"handedness is {row['handedness']!r}; write 0 for left and 1 for right.")
        if is_left_by_subject.setdefault(row["subject"], is_left) != is_left:
            raise row.build_error(f"subject {row['subject']} has a different handedness in an earlier row.")
    return is_left_by_subject
