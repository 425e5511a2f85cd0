from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

from data_contracts.errors import RefusedError
from data_contracts.signals.recording import CHANNELS
from data_contracts.timing.unix_time import to_unix_ms
from tests.data_contracts.parsing import assert_matches_table, format_iso_csv, parse_content, parse_path

BERLIN = "Europe/Berlin"
DST_END_MS = to_unix_ms(datetime(2026, 10, 25, 1, tzinfo=UTC))
LOCAL_FORMAT = "%F %T%.3f"


@pytest.mark.parametrize(
    ("file_zone", "timestamp_format", "configured_zone"),
    [
        pytest.param("UTC", "%Y-%m-%dT%H:%M:%S%.fZ", None, id="utc"),
        pytest.param("Asia/Kolkata", "%Y-%m-%dT%H:%M:%S%.3f%:z", BERLIN, id="offset"),
        pytest.param(BERLIN, "%Y-%m-%d %H:%M:%S%.6f", BERLIN, id="local"),
    ],
)
def test_iso_timestamps_convert_to_unix_ms(si_table, file_zone, timestamp_format, configured_zone):
    parsed = parse_content(format_iso_csv(file_zone, timestamp_format), zone=configured_zone)
    assert_matches_table(parsed, si_table, atol=1e-5)


def test_parquet_timestamps_convert_to_unix_ms(si_table):
    time = pa.array(si_table["time_ms"], pa.timestamp("ms", "+05:30"))
    pyarrow.parquet.write_table(si_table.select(CHANNELS).to_arrow().append_column("time", time), "a.parquet")
    assert_matches_table(parse_path("a.parquet"), si_table)


@pytest.mark.parametrize(
    "midpoint", ["2026-03-29T01:00Z", "2026-10-25T01:00Z", "2026-10-25T00:00Z", "2026-10-25T02:00Z"]
)
def test_local_time_is_continuous_across_dst_transitions(midpoint):
    start_ms = to_unix_ms(datetime.fromisoformat(midpoint)) - 30_000
    recording = parse_content(format_iso_csv(BERLIN, LOCAL_FORMAT, start_ms), zone=BERLIN).resample()
    np.testing.assert_array_equal(recording.time_ms, start_ms + 10 * np.arange(6000))


@pytest.mark.parametrize("seconds_before_dst_end", [3630, 30])
@pytest.mark.parametrize("defect", ["out of order", "duplicate block", "outliers"])
def test_dst_fold_is_resolved_when_rows_have_defects(seconds_before_dst_end, defect):
    start_ms = DST_END_MS - seconds_before_dst_end * 1000
    header, *rows = format_iso_csv(BERLIN, LOCAL_FORMAT, start_ms).splitlines()
    outlier = "2026-10-25 02:40:00.000,1,1,9,1,1,1"
    rows = {
        "out of order": [*rows[:2990], *rows[3000:3010], *rows[2990:3000], *rows[3010:]],
        "duplicate block": rows[:5000] + rows[2000:],
        "outliers": [*rows[:1000], outlier, *rows[1000:4000], outlier.replace(":40", ":20"), *rows[4000:]],
    }[defect]
    recording = parse_content("\n".join([header, *rows, ""]), zone=BERLIN).resample()
    np.testing.assert_array_equal(recording.time_ms, start_ms + 10 * np.arange(6000))


def test_local_time_is_rejected_when_entirely_in_dst_fold():
    with pytest.raises(RefusedError, match="occurs twice"):
        parse_content(format_iso_csv(BERLIN, LOCAL_FORMAT, DST_END_MS - 40 * 60_000), zone=BERLIN)


@pytest.mark.parametrize(
    ("timestamp_format", "message"), [(LOCAL_FORMAT, "--timezone"), ("%d/%m/%Y %T%.3f", "ISO 8601")]
)
def test_timestamps_are_rejected_when_zone_or_format_is_unknown(timestamp_format, message):
    with pytest.raises(RefusedError, match=message):
        parse_content(format_iso_csv("UTC", timestamp_format))
