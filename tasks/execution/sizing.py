"""An estimate of a source file's length before it is read, for sizing batches and threads."""

from pathlib import PurePosixPath

from tasks.lake.file_versions import PendingFile

MAX_CONCURRENT_SAMPLE_COUNT = 1_000_000  # A longer recording is computed alone, on all cores.

# Low estimates, because overestimating a length only costs parallelism. Any other suffix may be a packed binary
# format, as are .cwa, .edf and .avro.
_BYTES_PER_SAMPLE = {".txt": 60, ".csv": 60, ".tsv": 60, ".json": 60, ".bin": 12, ".gt3x": 1}
_BYTES_PER_SAMPLE |= dict.fromkeys([".gz", ".zst", ".zip", ".parquet"], 10)
_DEFAULT_BYTES_PER_SAMPLE = 4


def estimate_sample_count(file: PendingFile) -> float:
    """Estimate the sample count of `file` from its size and suffix."""
    suffix = PurePosixPath(file.source_uri).suffix.lower()
    return file.size_bytes / _BYTES_PER_SAMPLE.get(suffix, _DEFAULT_BYTES_PER_SAMPLE)
