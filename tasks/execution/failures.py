"""Per-file failure handling: an unexpected error fails one file, and the others continue."""

import logging

from data_contracts.errors import HlsHarError
from tasks.lake.attempts import AttemptEndedError
from tasks.lake.file_versions import Reason
from tasks.lake.reason_codes import ReasonCode
from tasks.storage.errors import format_error, get_s3_error_code, is_transient

_logger = logging.getLogger(__name__)

_ARCHIVED = Reason(
    ReasonCode.ARCHIVED,
    "The object is in an archive storage class. Restore it and copy it onto itself, or upload it again.",
)


class WorkerDiedError(HlsHarError):
    """A task has killed a worker process, or several Dask workers in turn."""

    code = "worker_died"


def describe_failure(stage: str, error: Exception, *, is_last_try: bool) -> Reason:
    """Return the ledger reason for `error`. Raises it instead if the task's next retry may resolve it."""
    if isinstance(error, AttemptEndedError) or (not is_last_try and is_transient(error)):
        raise error
    # The listing's storage class cannot tell: a restored object keeps it, and Intelligent-Tiering hides it.
    if get_s3_error_code(error) == "InvalidObjectState":
        return _ARCHIVED
    _logger.debug("%s failed", stage, exc_info=error)
    text = f"{stage} failed with {type(error).__name__}: {format_error(error).rstrip('.')}. The next run tries again."
    return Reason(ReasonCode.STAGE_FAILED, text)
