from pathlib import Path

import pytest
from filelock import FileLock, Timeout

from tasks.lake.attempts import AttemptEndedError, open_attempt
from tasks.lake.layout import Lake
from tasks.lake.transaction import ATTEMPT_CHECK, open_transaction
from tasks.storage import lease
from tasks.storage.errors import is_transient
from tests.support.exports import build_huawei_export
from tests.support.servers import wait_until


@pytest.mark.parametrize("is_open_elsewhere", [False, True])
def test_run_completes_when_open_lock_files_cannot_be_deleted(pipeline, monkeypatch, is_open_elsewhere):
    unlink = Path.unlink

    def unlink_as_on_windows(path, missing_ok=False):
        if path.suffix == ".lock":
            try:
                with FileLock(path, blocking=False):
                    is_open = is_open_elsewhere
            except Timeout:
                is_open = True
            if is_open:
                raise PermissionError("[WinError 32] The file is being used by another process")
        unlink(path, missing_ok)

    monkeypatch.setattr(Path, "unlink", unlink_as_on_windows)
    pipeline.executor.skip_derived_outputs()
    pipeline.write_source_file("ann.txt", build_huawei_export())
    assert pipeline.run_nightly().processed_count == 1
    remaining_suffixes = [path.suffix for path in (pipeline.lake / "attempts").iterdir()]
    assert remaining_suffixes == ([".lock"] if is_open_elsewhere else [])


def test_open_transaction_raises_permanent_error_when_attempt_lease_is_lost(bucket, monkeypatch):
    def is_lease_lost():
        try:
            ATTEMPT_CHECK.get()()
        except AttemptEndedError:
            return True

    lake = Lake.from_location(str(bucket))
    with open_transaction(lake, create=True):
        monkeypatch.setattr(lease, "LEASE_S", 16)
    with open_attempt(lake) as attempt:
        attempt.marker_path.with_suffix(".lock").write_bytes(b"another owner")
        wait_until(is_lease_lost, 30)
        with pytest.raises(AttemptEndedError, match="not published") as raised, open_transaction(lake):
            pass
    assert not is_transient(raised.value)
    with open_transaction(lake):
        pass
