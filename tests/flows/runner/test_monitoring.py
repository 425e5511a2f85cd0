import logging
from unittest import mock

from flows.runner import monitoring
from tasks.config.options import Options
from tasks.execution.summary import FileError, RunSummary

CLOUD_MAX_RECORD_LENGTH = 25_000


def test_finish_run_logs_totals_first_and_everything_within_record_limit(monkeypatch, caplog):
    monkeypatch.setattr(monitoring, "artifacts", mock.Mock())
    monkeypatch.setattr(monitoring, "get_run_logger", logging.getLogger)
    caplog.set_level(logging.INFO)
    errors = tuple(FileError(f"/inbox/{index}.txt", "A long reason. " * 100) for index in range(600))
    user_ids = tuple(f"user-{index:05}" for index in range(5000))
    monitoring.RunMonitor("nightly", Options()).finish_run(RunSummary(quarantined=errors, new_user_ids=user_ids))
    assert caplog.messages[0].startswith("Files: 0 processed, 0 duplicate, 600 quarantined")
    assert max(map(len, caplog.messages)) < CLOUD_MAX_RECORD_LENGTH
    log = "\n".join(caplog.messages)
    assert all(str(item) in log for item in (*errors, *user_ids))
