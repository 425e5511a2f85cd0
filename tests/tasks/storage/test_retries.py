from unittest import mock

import pytest

from tasks.storage.retries import call_with_retries


def test_call_with_retries_returns_result_and_logs_each_retry(caplog):
    operation = mock.Mock(side_effect=[TimeoutError("no response"), 7])
    assert call_with_retries(operation, "Reading", delays_s=[0, 0]) == 7
    assert caplog.messages == ["Reading failed (no response). Retry 1 of 2 in 0 s."]


@pytest.mark.parametrize(("error_type", "expected_call_count"), [(TimeoutError, 3), (PermissionError, 1)])
def test_call_with_retries_raises_when_error_persists(error_type, expected_call_count):
    operation = mock.Mock(side_effect=error_type)
    with pytest.raises(error_type):
        call_with_retries(operation, "Reading", delays_s=[0, 0])
    assert operation.call_count == expected_call_count
