import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest

from tasks.admin.erasure import erase_user
from tasks.lake.attempts import open_attempt
from tasks.lake.layout import Lake
from tasks.lake.transaction import open_transaction
from tasks.storage import filesystem
from tests.support.exports import build_huawei_export, build_si_table
from tests.support.lake_scenarios import SECRET_USER, format_local_csv
from tests.support.motion import DAY_MS, START_MS, WORKOUT
from tests.support.pipeline_harness import find_files_containing

pytestmark = pytest.mark.scenario


def test_forget_leaves_no_trace_and_later_runs_restore_nothing(populated_pipeline, cli):
    others, other_files = populated_pipeline.read_results(), set(populated_pipeline.list_stored_files())
    Path("zones.csv").write_text(f"user_id,timezone\n{SECRET_USER},Asia/Tokyo\n")
    erased_exports = [
        build_huawei_export(start_ms=START_MS + 9 * DAY_MS + index * 80_000, seed=7 + index) for index in range(2)
    ]
    for index, content in enumerate([*erased_exports, b""]):
        populated_pipeline.write_source_file(f"{SECRET_USER} ({index}).txt", content)
    populated_pipeline.write_source_file("copier.txt", erased_exports[0])
    populated_pipeline.run_nightly(user_timezones="zones.csv")
    assert find_files_containing(SECRET_USER, populated_pipeline.lake)

    result = cli("forget", SECRET_USER, "--yes")
    assert result.status == 0
    assert all(words in result.err for words in ("Time travel ends", "source files", "Prefect", "S3", "exported"))
    for _ in range(2):
        assert (
            find_files_containing(SECRET_USER, populated_pipeline.lake)
            == find_files_containing("2026-03-11", populated_pipeline.lake)
            == []
        )
        assert {path for path in populated_pipeline.list_stored_files() if "date=" in str(path)} <= other_files
        assert populated_pipeline.read_results() == others
        assert populated_pipeline.read_statuses()["copier.txt"] == "quarantined"
        populated_pipeline.write_source_file("copier.txt", erased_exports[0])
        assert populated_pipeline.run_nightly(user_timezones="zones.csv").erased_user_file_count == 3
    assert cli("maintain").status == 0
    assert cli("forget", "nobody", "--yes").status == 2


def test_interrupted_forget_is_completed_by_repeating_it(pipeline, cli, monkeypatch):
    pipeline.write_source_file(f"{SECRET_USER}.txt", build_huawei_export())
    pipeline.run_nightly()
    with monkeypatch.context() as patch:
        patch.setattr(filesystem, "delete_files", mock.Mock(side_effect=OSError("cut")))
        assert cli("forget", SECRET_USER, "--yes").status == 1
    assert cli("forget", SECRET_USER, "--yes").status == 0
    assert (find_files_containing(SECRET_USER, pipeline.lake), pipeline.read_activities()) == ([], [])


def test_forget_erases_old_versions_when_new_options_moved_the_file(pipeline, cli):
    for rows in (4500, 8000):
        pipeline.write_source_file(f"{SECRET_USER}/data.csv", format_local_csv(build_si_table()[:rows]))
        pipeline.run_nightly(user_pattern="stem", timezone="UTC")
    pipeline.run_backfill(source=str(pipeline.inbox), user_pattern="folder", timezone="Asia/Tokyo")
    assert pipeline.read_activities() == [(SECRET_USER, "wave"), (SECRET_USER, "twist")]
    cli("forget", SECRET_USER, "--yes")
    assert (find_files_containing(SECRET_USER, pipeline.lake), list(pipeline.lake.glob("samples/*/*"))) == ([], [])


def test_forget_erases_a_partly_uploaded_copy(pipeline, cli):
    pipeline.write_source_file("ann.txt", whole := build_huawei_export())
    for content in (whole[: len(whole) // 2], whole):
        pipeline.write_source_file("bob.txt", content)
        pipeline.run_nightly()
    cli("forget", "ann", "--yes")
    assert not list(pipeline.lake.glob("samples/*/*"))


def test_forget_waits_for_a_run_that_has_the_users_files(pipeline):
    pipeline.write_source_file(f"{SECRET_USER} (1).txt", build_huawei_export())
    pipeline.run_nightly()
    pipeline.write_source_file(f"{SECRET_USER} (2).txt", build_huawei_export(start_ms=START_MS + DAY_MS, seed=1))
    futures = []
    with ThreadPoolExecutor(1) as pool:

        def ingest_during_erasure(ingest, *arguments):
            futures.append(pool.submit(erase_user, Lake.from_location(pipeline.lake), SECRET_USER))
            while not (pipeline.lake / "forgotten.json").exists():
                time.sleep(0.01)
            return ingest(*arguments)

        pipeline.executor.hooks["ingest"] = ingest_during_erasure
        pipeline.run_nightly()
        futures[0].result()
    assert (find_files_containing(SECRET_USER, pipeline.lake), list(pipeline.lake.glob("samples/*/*"))) == ([], [])


def test_forget_times_out_while_a_run_is_live(populated_pipeline, cli, caplog):
    lake = Lake.from_location(populated_pipeline.lake)
    with open_attempt(lake) as attempt:
        with open_transaction(lake) as transaction:
            attempt.write_marker(transaction, [])
        result = cli("forget", "ann", "--yes", "--lock-timeout-s", "1")
    assert (result.status, "lock_timeout_s=1" in result.err) == (1, True)
    assert "Waiting for a run" in caplog.text + result.err
    assert cli("forget", "ann", "--yes").status == 0
    assert {user for user, _ in populated_pipeline.read_activities()} == {"bob"}


@pytest.fixture
def renamed_pipeline(pipeline):
    """The recording was first ingested as bob's, in two steps, and then renamed."""
    for script in (WORKOUT[:3], WORKOUT):
        path = pipeline.write_source_file("bob.txt", build_huawei_export(script))
        pipeline.run_nightly()
    path.rename(path.with_name("ann.txt"))
    pipeline.run_nightly()
    return pipeline


def test_forget_erases_a_recording_that_was_renamed_to_the_user(renamed_pipeline, cli):
    assert cli("forget", "ann", "--yes").status == 0
    assert renamed_pipeline.read_activities() == []
    assert list(renamed_pipeline.lake.glob("**/date=*/*")) == []
    assert find_files_containing("2026-03-02", renamed_pipeline.lake) == []


def test_forget_keeps_a_recording_that_was_renamed_away_from_the_user(renamed_pipeline, cli):
    assert cli("forget", "bob", "--yes").status == 0
    renamed_pipeline.write_source_file("ann.txt", build_huawei_export())
    renamed_pipeline.run_nightly()
    assert renamed_pipeline.read_activities() == [("ann", "wave"), ("ann", "twist")]
    assert renamed_pipeline.read_statuses() == {"ann.txt": "processed"}
    assert find_files_containing("bob", renamed_pipeline.lake) == []


def test_erased_recording_is_rejected_when_saved_again_under_another_user(pipeline, cli):
    pipeline.write_source_file("ann.txt", build_huawei_export())
    pipeline.run_nightly()
    cli("forget", "ann", "--yes")
    pipeline.write_source_file("bob.txt", build_huawei_export().replace(b"\n", b"\r\n"))
    pipeline.run_nightly()
    assert pipeline.read_latest_files()["bob.txt"].reason_code == "erased_content"
    assert list(pipeline.lake.glob("samples/*/*")) == []


@pytest.mark.parametrize(("is_restored", "expected_status"), [(False, "quarantined"), (True, "processed")])
def test_withdrawn_recording_is_erased_with_any_user_who_has_a_copy(pipeline, cli, is_restored, expected_status):
    for name in ("ann.txt", "bob.txt"):
        pipeline.write_source_file(name, build_huawei_export())
        pipeline.run_nightly()
    pipeline.remove_recording(pipeline.read_table("recordings")["recording_id"].item())
    if is_restored:
        pipeline.retry_files("ann.txt")
    assert cli("forget", "bob", "--yes").status == 0
    pipeline.retry_files("ann.txt")
    assert pipeline.read_statuses() == {"ann.txt": expected_status}
