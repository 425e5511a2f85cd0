from types import SimpleNamespace

import pytest

from data_contracts.quality.contract import Contract
from flows.runner.validator_process import ValidatorExitedError, start_validator_process, validate_in_child_process
from tasks.execution.config import validate_directly

CONTRACTS = [Contract("Rate", "rate_hz", 20, None, "Hz", "Too low."), Contract("Gap", "gap_s", None, 3, "s", "Long.")]
BATCH = [SimpleNamespace(rate_hz=rate_hz, gap_s=gap_s) for rate_hz, gap_s in [(50, 1), (10, 9), (50, None), (50, 9)]]


def test_killed_child_gives_an_error_and_its_successor_validates():
    start_validator_process().kill()
    with pytest.raises(ValidatorExitedError, match="status -9"):
        validate_in_child_process(BATCH, CONTRACTS)
    violations = validate_in_child_process(BATCH, CONTRACTS)
    assert violations == validate_directly(BATCH, CONTRACTS)
    assert [bool(violation) for violation in violations] == [False, True, False, True]
