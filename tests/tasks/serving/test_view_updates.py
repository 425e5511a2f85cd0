import tempfile
from datetime import UTC, date, datetime, timedelta

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from data_contracts.schemas import ACTIVITY_RECORDS
from data_contracts.timing.timezones import Zones
from tasks.lake.layout import Lake
from tasks.lake.saved_options import SavedOptions, write_saved_options
from tasks.lake.transaction import Replacement, open_transaction
from tasks.serving.bi_files import refresh_bi_files
from tasks.serving.views import compute_daily_activity

START = datetime(2026, 3, 1, tzinfo=UTC)
ZONES = Zones("Pacific/Kiritimati", {"bob": {date.min: "Etc/GMT+12"}})  # The furthest from UTC on each side.
RECORDS = st.tuples(st.sampled_from(["ann", "bob"]), st.integers(0, 24 * 12), st.sampled_from([1, 5, 80]))


def replace_records(transaction, recording_id, records):
    rows = [
        {
            "recording_id": recording_id,
            "user_id": user_id,
            "activity": "wave",
            "start_time": START + timedelta(hours=start_hours),
            "end_time": START + timedelta(hours=start_hours + duration_hours),
        }
        for user_id, start_hours, duration_hours in records
    ]
    transaction.replace_rows(Replacement(ACTIVITY_RECORDS, [recording_id], pl.DataFrame(rows, ACTIVITY_RECORDS.schema)))


def assert_refreshed_view_is_complete(transaction, zones):
    refresh_bi_files(transaction)
    expected = compute_daily_activity(transaction.snapshot.scan_table(ACTIVITY_RECORDS), zones)
    assert_frame_equal(pl.read_parquet(transaction.lake.get_bi_path("daily_activity")), expected)


@settings(max_examples=6)
@given(st.lists(st.tuples(st.sampled_from("ab"), st.lists(RECORDS, max_size=2)), min_size=4, max_size=6))
def test_updated_view_equals_the_recomputed_one(changes):
    with tempfile.TemporaryDirectory() as root, open_transaction(Lake.from_location(root), create=True) as transaction:
        write_saved_options(transaction, SavedOptions(zones=ZONES))
        replace_records(transaction, "c", [(user, hours, 2) for user in ("ann", "bob") for hours in range(0, 380, 3)])
        assert_refreshed_view_is_complete(transaction, ZONES)
        for recording_id, records in changes:
            replace_records(transaction, recording_id, records)
            assert_refreshed_view_is_complete(transaction, ZONES)


def test_change_of_zones_recomputes_every_date(tmp_path):
    with open_transaction(Lake.from_location(tmp_path), create=True) as transaction:
        replace_records(transaction, "a", [("ann", 20, 1)])
        refresh_bi_files(transaction)
        write_saved_options(transaction, SavedOptions(zones=ZONES))
        assert_refreshed_view_is_complete(transaction, ZONES)


def test_damaged_view_is_recomputed(tmp_path):
    with open_transaction(Lake.from_location(tmp_path), create=True) as transaction:
        replace_records(transaction, "a", [("ann", 20, 1)])
        refresh_bi_files(transaction)
        path = transaction.lake.get_bi_path("daily_activity")
        path.write_bytes(b"PAR1" + b"\xff" * 100 + path.read_bytes()[104:])
        replace_records(transaction, "b", [("ann", 300, 1)])
        assert_refreshed_view_is_complete(transaction, Zones())
