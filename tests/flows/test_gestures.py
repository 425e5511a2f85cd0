import errno
import functools
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest

from flows.runner.summary_text import list_run_errors
from tasks.config.options import Options
from tasks.gestures import publishing
from tasks.gestures.simulation import simulate_gestures
from tasks.lake import transaction
from tests.support.crashes import simulate_crash_at
from tests.support.frozen import extract_fixture
from tests.support.pipeline_harness import find_files_containing

ERASED_SUBJECT = "SUBJ_1_0"
OTHER_SUBJECT = "SUBJ_1_1"


@pytest.fixture(scope="module")
def table():
    """Two subjects with eight sequences each."""
    return simulate_gestures(2, 8, seed=1, steps=(24, 33)).drop("^(thm|tof)_.*$")


@pytest.fixture
def run_flow(pipeline):
    return functools.partial(pipeline.run_gestures, model=str(extract_fixture("gesture_bundle")))


def write_table(pipeline, name, table):
    return pipeline.write_source_file(name, table.write_csv().encode())


def read_records():
    return pl.read_delta("lake/tables/gesture_records").sort("sequence_id")


def test_flow_publishes_predictions_and_rerun_changes_nothing(pipeline, run_flow, table, cli):
    path = write_table(pipeline, "a.csv", table)
    pipeline.write_source_file("notes.txt", b"hello")
    summary = run_flow()
    assert (summary.processed_count, len(summary.quarantined)) == (16, 1)
    expected = pl.read_csv(cli("gestures", "predict", path, "--model", "gesture_bundle").data).sort("sequence_id")
    assert read_records()["sequence_id", "gesture"].equals(expected["sequence_id", "gesture"])
    assert len(pl.read_parquet("lake/bi/gesture_records.parquet")) == 16
    expected_files = pipeline.list_stored_files()
    assert run_flow().unchanged_count == 16
    assert pipeline.list_stored_files() == expected_files


def test_flow_prefers_the_newest_file_and_keeps_rows_of_a_deleted_one(pipeline, skip_derived_outputs, run_flow, table):
    write_table(pipeline, "a.csv", table)
    run_flow()
    corrected = table.with_columns(pl.col("acc_x") + (pl.col("sequence_id") == "SEQ_1_1").cast(pl.Float32))
    path = write_table(pipeline, "b.csv", corrected.filter(subject=ERASED_SUBJECT))
    assert [run_flow().processed_count for _ in range(2)] == [1, 0]
    expected = read_records()
    path.unlink()
    assert run_flow().processed_count == 0
    assert read_records().equals(expected)
    assert pipeline.read_statuses() == {"a.csv": "processed"}


def test_flow_prefers_the_newest_file_after_an_identical_upload(pipeline, skip_derived_outputs, run_flow, table):
    write_table(pipeline, "a.csv", table)
    run_flow()
    expected = read_records()["source_uri", "inputs_id"]
    write_table(pipeline, "b.csv", table.with_columns(pl.col("acc_x") + 1))
    write_table(pipeline, "a.csv", table)
    summary = run_flow()
    assert (summary.processed_count, summary.unchanged_count, summary.duplicate_count) == (0, 16, 16)
    assert read_records()["source_uri", "inputs_id"].equals(expected)


def test_flow_quarantines_a_broken_link_and_continues(pipeline, skip_derived_outputs, run_flow, table):
    write_table(pipeline, "a.csv", table)
    Path("inbox/link.csv").symlink_to("missing.csv")
    assert run_flow().processed_count == 16
    assert pipeline.read_statuses() == {"a.csv": "processed", "link.csv": "quarantined"}


def test_flow_counts_rejections_only_once(pipeline, skip_derived_outputs, run_flow, table):
    is_valid = pl.col("sequence_id").is_in([f"SEQ_1_{index}" for index in range(4)])
    write_table(pipeline, "a.csv", table.filter(is_valid | (pl.col("sequence_counter") < 2)))
    (error,) = list_run_errors(run_flow(), Options())
    assert "12 of 16 new sequences" in error
    assert pipeline.read_latest_files()["a.csv"].reason_code == "invalid_sequences"
    summary = run_flow()
    assert (summary.unchanged_count, summary.quarantined, list_run_errors(summary, Options())) == (4, (), [])
    assert list_run_errors(run_flow(upside_down=[OTHER_SUBJECT]), Options()) == []
    write_table(pipeline, "a.csv", table)
    run_flow()
    assert (len(read_records()), pipeline.read_statuses()) == (16, {"a.csv": "processed"})


def test_flow_fails_one_file_on_io_error_and_retries_it(pipeline, skip_derived_outputs, run_flow, table, monkeypatch):
    write_table(pipeline, "a.csv", table.filter(subject=OTHER_SUBJECT))
    write_table(pipeline, "b.csv", table.filter(subject=ERASED_SUBJECT))
    load_sequences = publishing.load_sequences

    def fail_newest_file(path, *arguments):
        if path.name == "b.csv":
            raise PermissionError(errno.EACCES, "Permission denied")
        return load_sequences(path, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(publishing, "load_sequences", fail_newest_file)
        summary = run_flow()
    assert (summary.processed_count, len(summary.failed)) == (8, 1)
    assert pipeline.read_statuses() == {"a.csv": "processed", "b.csv": "failed"}
    assert run_flow().processed_count == 8
    assert set(pipeline.read_statuses().values()) == {"processed"}


@pytest.mark.parametrize("column", ["gesture", "reason_code"], ids=["before_records", "before_ledger"])
def test_flow_completes_an_interrupted_commit(pipeline, skip_derived_outputs, run_flow, table, column):
    run_flow()
    write_table(pipeline, "a.csv", table)
    with simulate_crash_at(pipeline, transaction, "write_deltalake", lambda _, rows: column in rows.schema.names):
        run_flow()
    assert pipeline.read_statuses() == {}
    assert run_flow().unchanged_count == 16
    assert (len(read_records()), pipeline.read_statuses()) == (16, {"a.csv": "processed"})


def test_flow_bounds_the_keys_per_commit(pipeline, skip_derived_outputs, run_flow, table):
    def repeat_predictions(predict_file, *arguments):
        predictions = predict_file(*arguments)
        rows = pl.concat([predictions.rows] * 400).with_columns(record_id=pl.format("id{}", pl.row_index()))
        return replace(predictions, rows=rows)

    write_table(pipeline, "a.csv", table)
    pipeline.executor.hooks["predict"] = repeat_predictions
    assert run_flow().processed_count == len(read_records()) == 6400
    commits = sorted(Path("lake/tables/gesture_records/_delta_log").glob("*.json"))[-2:]
    assert [path.read_text().count("'id") for path in commits] == [5002, 1402]  # With the two bounds.


def test_flow_persists_upside_down_subjects(pipeline, skip_derived_outputs, run_flow, table):
    write_table(pipeline, "a.csv", table)
    arguments = [[ERASED_SUBJECT], None, [""], [ERASED_SUBJECT]]
    assert [run_flow(upside_down=subjects).processed_count for subjects in arguments] == [16, 0, 8, 8]


def test_forget_leaves_no_trace_of_a_subject(pipeline, run_flow, table, cli):
    subject_rows = table.filter(subject=ERASED_SUBJECT)
    # The newest file is read first, so one unreadable file precedes the subject's sequences and one follows them.
    pipeline.write_source_file(f"{ERASED_SUBJECT}/older.csv", b"")
    write_table(pipeline, "shared.csv", table)
    write_table(
        pipeline, f"{ERASED_SUBJECT}.csv", pl.concat([subject_rows, subject_rows[:1].with_columns(subject=None)])
    )
    pipeline.write_source_file(f"{ERASED_SUBJECT}_newer.csv", b"")
    run_flow(upside_down=[ERASED_SUBJECT])
    assert cli("forget", ERASED_SUBJECT, "--yes").status == 0
    assert find_files_containing(ERASED_SUBJECT, pipeline.lake) == []
    summary = run_flow(upside_down=[ERASED_SUBJECT])
    assert (summary.unchanged_count, summary.erased_user_file_count, summary.quarantined) == (8, 3, ())
    assert find_files_containing(ERASED_SUBJECT, pipeline.lake) == []
    assert set(read_records()["subject"]) == {OTHER_SUBJECT}
