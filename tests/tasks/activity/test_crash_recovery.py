from pathlib import Path
from unittest import mock

import polars as pl
import pytest
from deltalake import DeltaTable

from hls_models import inference
from tasks.activity import inference as inference_stages
from tasks.activity import ingestion
from tasks.config import reader_config
from tasks.execution.failures import WorkerDiedError
from tasks.lake import transaction
from tasks.lake.attempts import AttemptEndedError
from tests.support.crashes import simulate_crash_at
from tests.support.exports import build_huawei_export
from tests.support.lake_scenarios import compute_reference_results, write_mixed_inbox
from tests.support.motion import WORKOUT

pytestmark = pytest.mark.scenario


def build_commit_condition(table_name):
    return lambda table, _: isinstance(table, DeltaTable) and table.table_uri.rstrip("/").endswith(table_name)


def test_interrupted_commit_is_completed_when_its_file_is_gone(pipeline):
    path = pipeline.write_source_file("ann.txt", build_huawei_export())
    with simulate_crash_at(pipeline, transaction, "write_deltalake", build_commit_condition("recordings")):
        pipeline.run_nightly()
    path.unlink()
    pipeline.run_nightly()
    assert pipeline.read_table("recordings")["record_count"].to_list() == [2]
    assert pipeline.read_statuses() == {"ann.txt": "processed"}


def test_file_is_quarantined_after_three_crashes_alone(pipeline):
    pipeline.write_source_file("poison.txt", build_huawei_export(seed=2))
    pipeline.write_source_file("ann.txt", build_huawei_export())
    for _ in range(4):
        with simulate_crash_at(pipeline, reader_config, "read_export", lambda export, *_: export.path.stem == "poison"):
            pipeline.run_nightly()
    assert pipeline.read_statuses() == {"poison.txt": "failed", "ann.txt": "processed"}
    assert "crashed 3 times" in pipeline.run_nightly().quarantined[0].reason
    assert pipeline.read_statuses()["poison.txt"] == "quarantined"


@pytest.mark.parametrize(("module", "name"), [(ingestion, "open_recording_writer"), (inference, "infer_posteriors")])
def test_error_fails_one_file_and_the_next_run_retries_it(pipeline, monkeypatch, module, name):
    write_mixed_inbox(pipeline)
    pipeline.write_source_file("carl.txt", build_huawei_export(seed=2))
    original, errors = getattr(module, name), [OSError("No space left on device")]

    def fail_once(*arguments, **options):
        if errors:
            raise errors.pop()
        return original(*arguments, **options)

    monkeypatch.setattr(module, name, fail_once)
    (failure,) = pipeline.run_nightly().failed
    assert "ann.txt" in failure.location
    assert "No space left" in failure.reason
    assert {user for user, _ in pipeline.read_activities()} == {"bob", "carl"}
    assert pipeline.run_nightly().processed_count == 1
    assert pipeline.read_results() == compute_reference_results(pipeline)
    assert len(pipeline.read_table("files")) == 4


def test_duplicate_is_selected_when_the_best_version_fails(pipeline, monkeypatch):
    pipeline.write_source_file("ann.txt", build_huawei_export())
    pipeline.write_source_file("ann.csv", build_huawei_export(WORKOUT[:3]))
    encode = inference.encode_stretches
    monkeypatch.setattr(inference, "encode_stretches", lambda s, *more: encode(s if len(s[0]) < 8000 else None, *more))
    pipeline.run_nightly()
    assert pipeline.read_statuses() == {"ann.txt": "failed", "ann.csv": "processed"}
    assert pipeline.read_activities() == [("ann", "wave")]


@pytest.mark.parametrize(
    ("owner", "name", "condition"),
    [
        (transaction, "write_deltalake", lambda table, _: str(table).endswith("recordings")),
        (ingestion, "open_recording_writer", lambda *_: True),
        (inference_stages, "write_series", lambda path, _: "scale=2s" in path.parts),
        (transaction, "write_deltalake", build_commit_condition("recordings")),
        (transaction, "write_deltalake", build_commit_condition("files")),
        (Path, "unlink", lambda path: path.name == "journal.zip"),
        (pl.LazyFrame, "sink_parquet", lambda *_: True),
    ],
    ids=["lake creation", "ingest", "infer", "after records", "before the ledger", "after the ledger", "bi"],
)
def test_rerun_after_a_crash_equals_an_undisturbed_run(pipeline, owner, name, condition):
    write_mixed_inbox(pipeline)
    with simulate_crash_at(pipeline, owner, name, condition):
        pipeline.run_nightly()
    pipeline.run_nightly()
    assert pipeline.read_results() == compute_reference_results(pipeline)
    assert list(pipeline.read_statuses().values()) == ["processed", "processed", "duplicate", "quarantined"]
    assert len(pl.read_parquet(pipeline.lake / "bi" / "activity_records.parquet")) == 4
    assert not list(pipeline.lake.glob("attempts/*.json"))


def test_inference_stops_when_its_run_is_cancelled(pipeline):
    def cancel_then_infer(infer, context, units, scale, attempt):
        attempt.marker_path.unlink()
        return infer(context, units, scale, attempt)

    write_mixed_inbox(pipeline)
    pipeline.executor.hooks["infer"] = cancel_then_infer
    with pytest.raises(AttemptEndedError):
        pipeline.run_nightly()
    assert not (pipeline.lake / "posteriors").exists()


def test_dead_workers_fail_their_batch(pipeline):
    pipeline.write_source_file("ann.txt", build_huawei_export())
    pipeline.executor.hooks["encode"] = mock.Mock(side_effect=WorkerDiedError)
    assert len(pipeline.run_nightly().failed) == 1
    row = pipeline.read_latest_files()["ann.txt"]
    assert (row.reason_code, row.crash_count) == ("crashed", 1)


@pytest.mark.parametrize("is_last_try", [False, True])
def test_transient_error_fails_the_file_only_on_the_last_try(pipeline, monkeypatch, is_last_try):
    pipeline.write_source_file("ann.txt", build_huawei_export())
    monkeypatch.setattr(ingestion, "open_recording_writer", mock.Mock(side_effect=ConnectionResetError))
    monkeypatch.setattr("tasks.prefect_tasks.activity.is_last_try", lambda: is_last_try)
    if is_last_try:
        assert "ConnectionResetError" in pipeline.run_nightly().failed[0].reason
    else:
        with pytest.raises(ConnectionResetError):
            pipeline.run_nightly()
