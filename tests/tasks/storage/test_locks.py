import threading
import time
from pathlib import Path

import pytest

from tasks.storage import lease
from tasks.storage.errors import StorageError
from tasks.storage.locks import LockUnavailableError, acquire_lock, check_conditional_writes
from tests.support.s3_proxy import LOST_RESPONSES, Failure
from tests.support.servers import wait_until


@pytest.fixture(params=["disk", "s3"])
def lock_path(request):
    return (Path("lake") if request.param == "disk" else request.getfixturevalue("bucket")) / ".lock"


def test_acquire_lock_logs_wait_and_names_option_when_it_times_out(lock_path, caplog):
    with acquire_lock(lock_path, 0):  # noqa: SIM117 - the outer lock is the other process's
        with pytest.raises(LockUnavailableError, match=r"lock_timeout_s=4\.5"), acquire_lock(lock_path, 4.5):
            pass
    assert f"Waiting up to 4.5 s for another process to release {lock_path}." in caplog.messages
    with acquire_lock(lock_path, 0) as check_lock:
        check_lock()


def test_command_prints_wait_and_timeout_when_lake_is_locked(pipeline, cli):
    pipeline.run_nightly()
    with acquire_lock(pipeline.lake / ".lock", 0):
        result = cli("maintain", "--lock-timeout-s", 4)
    waiting, error = result.err.splitlines()
    assert result.status == 1
    assert waiting.startswith("Waiting up to 4 s for another process")
    assert "lock_timeout_s=4" in error


def test_acquire_lock_succeeds_when_holder_releases_in_time(lock_path):
    is_held = threading.Event()

    def hold_lock():
        with acquire_lock(lock_path, 0):
            is_held.set()
            time.sleep(0.5)

    threading.Thread(target=hold_lock).start()
    assert is_held.wait(30)
    with acquire_lock(lock_path, 30) as check_lock:
        check_lock()


@pytest.mark.parametrize("loss", LOST_RESPONSES)
@pytest.mark.parametrize("skipped_count", [0, 1], ids=["creation", "renewal"])
def test_lease_is_kept_when_put_response_is_lost(bucket, proxy, monkeypatch, loss, skipped_count):
    monkeypatch.setattr(lease, "LEASE_S", 8)
    proxy.fail_requests("PUT", LOST_RESPONSES[loss], skipped_count=skipped_count)
    with acquire_lock(bucket / ".lock", 0) as check_lock:
        wait_until(lambda: sum(request.line.startswith("PUT") for request in proxy.requests) > skipped_count + 2, 20)
        check_lock()
    assert len(proxy.failed_requests) == 1
    assert not (bucket / ".lock").exists()


def test_lease_is_deleted_when_store_lacks_conditional_deletes(bucket, proxy):
    with acquire_lock(bucket / ".lock", 0):
        proxy.fail_requests("DELETE", Failure(501, "NotImplemented"))
    assert not (bucket / ".lock").exists()


def test_check_conditional_writes_accepts_store_that_honors_them(lock_path):
    with acquire_lock(lock_path, 0) as check_lock:
        check_conditional_writes(lock_path)
        check_lock()


def test_check_conditional_writes_raises_when_store_ignores_them(bucket, proxy):
    proxy.select_failure = lambda request: request.headers.__delitem__("If-None-Match")
    with acquire_lock(bucket / ".lock", 0), pytest.raises(StorageError, match="ignores conditional writes"):
        check_conditional_writes(bucket / ".lock")
