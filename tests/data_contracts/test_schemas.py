from dataclasses import replace

import numpy as np
import pytest

from data_contracts.schemas import RecordRow, check_records
from data_contracts.timing.unix_time import from_unix_ms


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"end_time": from_unix_ms(10)}, "end after start"),
        ({"start_time": from_unix_ms(9)}, "no overlap"),
        ({"activity": "yoga"}, "known class"),
        ({"confidence": np.nan}, "confidence"),
        ({"record_id": "1"}, "unique ids"),
    ],
)
def test_check_records_reports_violated_invariant(overrides, message):
    row = RecordRow("1", "r", "ann", "wave", from_unix_ms(0), from_unix_ms(10), 0.01, 1, 1, "m", "p", "f", None)
    next_row = replace(row, record_id="2", start_time=from_unix_ms(10), end_time=from_unix_ms(20))
    check_records([row, next_row], ["wave"])
    with pytest.raises(ValueError, match=message):
        check_records([row, replace(next_row, **overrides)], ["wave"])
