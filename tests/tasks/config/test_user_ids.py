from pathlib import Path

import pytest

from data_contracts.devices.user_ids import group_similar_user_ids
from data_contracts.errors import OptionError
from tests.support.exports import build_huawei_export


def write_timezones(**timezone_by_user):
    Path("zones.csv").write_text("\n".join(["user_id,timezone", *map(",".join, timezone_by_user.items())]))
    return "zones.csv"


@pytest.mark.parametrize(
    "user_ids",
    [
        ["zelda", "Zelda", "zelda(1)", "zelda - Copy", "zelda - Copy (2)", "zelda copy 2", "Copy of zelda"],
        ["7", "007", "7.0", "7,00"],
        ["0", "000", "0.0"],
        ["144.1", "144.10"],
        ["P1", "p01"],
    ],
)
def test_group_similar_user_ids_groups_variants_of_one_id(user_ids):
    assert group_similar_user_ids([*user_ids, "bob"]) == [tuple(sorted(user_ids))]


def test_group_similar_user_ids_keeps_distinct_ids_apart():
    user_ids = ["1", "10", "100", "101", "11", "1.1", "1.01", "ann", "anna", "ann2", "ann_1", "endos", "endoscopy"]
    assert group_similar_user_ids([*user_ids, "T.01", "T.02", "ann"]) == []


def test_saved_timezones_stop_a_run_until_both_similar_ids_are_listed(pipeline, skip_derived_outputs):
    pipeline.write_source_file("ann.txt", build_huawei_export())
    pipeline.run_nightly(user_timezones=write_timezones(ann="Asia/Tokyo"))
    pipeline.write_source_file("Ann.txt", build_huawei_export(seed=1))
    files_before = pipeline.list_stored_files()
    for run_flow in (pipeline.run_nightly, pipeline.run_backfill):
        with pytest.raises(OptionError, match="has 'ann' but not 'Ann'"):
            run_flow(source="inbox", timezone="UTC")
    assert pipeline.list_stored_files() == files_before
    pipeline.run_nightly(user_timezones=write_timezones(ann="Asia/Tokyo", Ann="Europe/Berlin"))
    rows = pipeline.read_table("activity_records")["user_id", "timezone"].rows()
    assert set(rows) == {("ann", "Asia/Tokyo"), ("Ann", "Europe/Berlin")}


def test_backfill_compares_timezone_users_with_stored_users_when_it_has_no_source(pipeline, skip_derived_outputs):
    pipeline.write_source_file("007.txt", build_huawei_export())
    pipeline.run_nightly()
    with pytest.raises(OptionError, match="has '7' but not '007'"):
        pipeline.run_backfill(user_timezones=write_timezones(**{"7": "Asia/Tokyo"}))


def test_run_ignores_a_similar_id_when_that_user_is_erased(pipeline, cli, skip_derived_outputs):
    pipeline.write_source_file("Ann.txt", b"")
    pipeline.run_nightly()
    assert cli("forget", "Ann", "--yes").status == 0
    pipeline.write_source_file("ann.txt", build_huawei_export())
    summary = pipeline.run_nightly(user_timezones=write_timezones(ann="Asia/Tokyo"))
    assert (summary.processed_count, summary.similar_user_ids) == (1, ())
