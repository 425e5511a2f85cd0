"""Garmin FIT, which is recognised only so that the refusal can name it."""

from data_contracts.errors import RefusedError
from data_contracts.io.input_file import InputFile
from data_contracts.readers.binary.byte_streams import read_head


def reject_fit(file: InputFile) -> None:
    """Raise `RefusedError` if `file` has a FIT header."""
    head = read_head(file, 12)
    if head[8:] == b".FIT" and head[0] in (12, 14):
        raise RefusedError("The file is in the FIT format, which is not supported. Export its raw motion data as CSV.")
