import pytest

from data_contracts.errors import RefusedError
from tests.data_contracts.parsing import assert_matches_table, find_violation, parse_path
from tests.support.device_exports import format_time_log, phyphox, write_files, zipped
from tests.support.motion import START_MS


@pytest.mark.parametrize(
    ("directory", "options"),
    [
        ("ann", {"start": "2026-03-02T08:00:00Z"}),
        ("ann", {"start": "2026-03-02 09:00:00", "zone": "Europe/Berlin"}),
        ("ann 2020-01-01_00-00-00", {"start": str(START_MS)}),
        ("ann 2026-03-02_09-00-00", {"zone": "Europe/Berlin"}),
        ("2026-03-02T08-00-00Z/ann", {"zone": "Asia/Tokyo"}),
        ("ann 2026-03-02_08-00-00 UTC", {"zone": "Asia/Tokyo"}),
        ("ann 2026-03-02 17.00.00 +09", {}),
        ("ann_20260302T133000+0530", {}),
    ],
)
def test_elapsed_time_is_anchored_by_start_option_or_path(short_si_table, directory, options):
    file_path = write_files("plain", phyphox(short_si_table, directory, log=False))
    zip_path = zipped(f"zipped/{directory}.zip", phyphox(short_si_table, "", log=False))
    assert_matches_table(parse_path(file_path, **options), short_si_table)
    assert_matches_table(parse_path(zip_path, **options), short_si_table)


def test_elapsed_time_ignores_timestamp_in_distant_ancestor(short_si_table):
    parsed = parse_path(write_files("backup 2026-03-01T00-00Z/inbox", phyphox(short_si_table, log=False)))
    assert (parsed.has_relative_time, parsed.measures.start_ms, parsed.measures.rows_dropped) == (True, 0, 0)
    assert "Give --start" in find_violation(parsed)


@pytest.mark.parametrize(
    ("directory", "zone", "message"),
    [
        ("ann 2026-03-02 08-00-00", None, "--timezone"),
        ("ann 2026-03-02 080000-0900", "UTC", "ambiguous"),
        ("ann 2026-03-02 08-00-00 PM", "UTC", "ambiguous"),
    ],
)
def test_elapsed_time_is_rejected_when_path_timestamp_is_ambiguous(short_si_table, directory, zone, message):
    with pytest.raises(RefusedError, match=message):
        parse_path(write_files(".", phyphox(short_si_table, directory, log=False)), zone)


def test_pause_in_time_log_becomes_gap(short_si_table):
    time_log = format_time_log((0, START_MS + 50), (9.945, START_MS + 609_995))
    metrics = parse_path(write_files(".", phyphox(short_si_table) | {"ann/meta/time.csv": time_log})).measures
    assert (metrics.end_ms, metrics.longest_gap_s) == (START_MS + 619_990, 600)
