from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_contracts.devices.profiles import get_builtin_profile
from data_contracts.quality.contract import find_first_violation
from data_contracts.quality.expectation_suite import validate_batch
from data_contracts.quality.recording_contracts import ModelRequirements, build_recording_contracts
from tests.data_contracts.parsing import NOW_MS, parse_table

BOUND_FACTORS = [1, 1 - 1e-9, 1 + 1e-9, 0, -1, np.nan, np.inf]


@pytest.fixture(scope="module")
def valid_metrics(huawei_table):
    return parse_table(huawei_table).measures


@pytest.fixture(scope="module")
def contracts():
    return build_recording_contracts(get_builtin_profile("huawei"), ModelRequirements(20, 3), NOW_MS)


@settings(max_examples=12)
@given(st.data())
def test_validate_batch_agrees_with_find_first_violation(valid_metrics, contracts, data):
    edge_cases = [
        (contract.measure, bound * factor)
        for contract in contracts
        for bound in (contract.low, contract.high)
        if bound is not None
        for factor in BOUND_FACTORS
    ]
    batch_overrides = data.draw(st.lists(st.lists(st.sampled_from(edge_cases), max_size=2), min_size=1, max_size=30))
    batch = [replace(valid_metrics, **dict(overrides)) for overrides in batch_overrides]
    assert validate_batch(batch, contracts) == [find_first_violation(metrics, contracts) for metrics in batch]


@pytest.mark.parametrize("metric", ["rate_hz", "quiet_magnitude"])
def test_validate_batch_reports_violation_when_column_is_all_nan(valid_metrics, contracts, metric):
    (violation,) = validate_batch([replace(valid_metrics, **{metric: np.nan})], contracts)
    assert "is nan" in violation
