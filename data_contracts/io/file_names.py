"""Known suffixes, and ignored file names."""

COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd"}
PARQUET_SUFFIXES = (".parquet", ".pq")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *PARQUET_SUFFIXES)
BINARY_SUFFIXES = (".cwa", ".bin", ".gt3x", ".avro", ".edf")
# Delimited text may have any suffix. These are common enough to be treated as a file type, not as part of a name.
DATA_SUFFIXES = (*TABLE_SUFFIXES, *BINARY_SUFFIXES, ".dat", ".data", ".log", ".tab", ".text", ".asc", ".json")

_PARTIAL_UPLOAD_SUFFIXES = (".part", ".tmp", ".partial", ".filepart", ".crdownload")
_OS_METADATA_FILES = ("thumbs.db", "desktop.ini")


def is_candidate(relative_path: str) -> bool:
    """Return whether the POSIX `relative_path` is not hidden, a partial upload or operating system metadata."""
    name = relative_path.rpartition("/")[2].lower()
    return not ("/." in f"/{relative_path}" or name.endswith(_PARTIAL_UPLOAD_SUFFIXES) or name in _OS_METADATA_FILES)
