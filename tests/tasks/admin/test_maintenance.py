import json
import logging

import pytest
from deltalake import DeltaTable

from flows import maintenance
from hls_models import inference
from tasks.admin.maintenance import maintain_lake
from tasks.lake.snapshot import LakeSnapshot
from tasks.serving.bi_files import list_relations
from tasks.serving.mirror import URL_VARIABLE
from tasks.storage.errors import StorageError
from tests.support.exports import build_huawei_export, build_si_table
from tests.support.lake_scenarios import backdate_lake_files, compute_reference_results, save_other_model
from tests.support.motion import DAY_MS, START_MS

pytestmark = pytest.mark.scenario


def test_maintenance_deletes_only_unreferenced_files_older_than_a_week(populated_pipeline, bundle, cli, monkeypatch):
    populated_pipeline.write_source_file("bob.txt", build_huawei_export([("twist", 90)], START_MS + DAY_MS))
    populated_pipeline.run_nightly()
    expected_models = set()
    for index in (1, 2):
        expected_models.add(f"model={save_other_model(bundle, f'm{index}', bias=index / 100).model_id}")
        cli("models", "use", f"m{index}")
        populated_pipeline.run_backfill()
    results, arrays = (
        populated_pipeline.read_results(),
        {path for path in populated_pipeline.list_stored_files() if "date=" in str(path)},
    )
    assert cli("maintain").status == 0
    assert all(path.exists() for path in arrays)
    assert len(DeltaTable(populated_pipeline.lake / "tables/recordings").file_uris()) == 1

    backdate_lake_files(populated_pipeline)
    cli("maintain")
    assert {path.parts[-4] for path in populated_pipeline.lake.glob("posteriors/*/*/*/*")} == expected_models
    assert len(list(populated_pipeline.lake.glob("samples/*/*"))) == 3
    assert populated_pipeline.read_results() == results
    monkeypatch.setattr(inference, "infer_posteriors", None)
    assert (
        populated_pipeline.run_backfill(model="m1", policy="long.toml").updated_recording_count,
        len(populated_pipeline.read_activities()),
    ) == (3, 3)


def test_samples_expire_only_with_keep_samples_days(populated_pipeline, bundle, cli):
    cli("maintain", "--keep-samples-days", "36500")
    assert len(list(populated_pipeline.lake.glob("samples/*/*"))) == 3
    cli("maintain", "--keep-samples-days", "30")
    assert not list(populated_pipeline.lake.glob("samples/*/*"))
    save_other_model(bundle, "other")
    assert (
        populated_pipeline.run_backfill(model="other").skipped_recording_count,
        len(populated_pipeline.read_activities()),
    ) == (3, 6)
    populated_pipeline.write_source_file("ann (3).txt", build_huawei_export(start_ms=START_MS + 160_000, seed=3))
    assert (populated_pipeline.run_nightly(model="other").failed, len(populated_pipeline.read_activities())) == ((), 8)


def test_expired_recording_keeps_its_time_and_its_duplicate_is_not_selected(pipeline, bundle, cli):
    table = build_si_table([("rest", 10), ("wave", 90), ("rest", 10)])
    pipeline.write_source_file("ann.csv", table.write_csv().encode())
    pipeline.write_source_file("ann.txt", table[:9000].write_csv().encode())
    pipeline.run_nightly()
    before = pipeline.read_results()[0]
    assert cli("maintain", "--keep-samples-days", "999999").status == 0
    cli("maintain", "--keep-samples-days", "30")
    save_other_model(bundle, "other")
    pipeline.write_source_file("ann (1).csv", table[3000:5000].write_csv().encode())
    pipeline.run_nightly(model="other")
    assert pipeline.read_results()[0] == before
    pipeline.write_source_file("ann.csv", build_huawei_export([("rest", 10), ("twist", 88), ("rest", 10)]))
    assert pipeline.run_nightly().failed == ()
    assert pipeline.read_statuses()["ann.txt"] == "duplicate"
    assert pipeline.read_activities() == [("ann", "twist")]


def test_maintenance_deletes_nothing_when_a_run_is_live(populated_pipeline, cli):
    def maintain_then_fuse(fuse, *arguments):
        backdate_lake_files(populated_pipeline)
        assert "A run is in progress" in cli("maintain").err
        return fuse(*arguments)

    populated_pipeline.write_source_file("cat.txt", build_huawei_export(seed=4))
    populated_pipeline.executor.hooks["lbsa"] = maintain_then_fuse
    populated_pipeline.run_nightly()
    assert populated_pipeline.read_results() == compute_reference_results(populated_pipeline)


def test_maintenance_expires_the_delta_log_with_the_data(populated_pipeline, cli):
    cli("maintain")
    for table in populated_pipeline.lake.glob("tables/*"):
        assert DeltaTable(table).metadata().configuration["delta.logRetentionDuration"] == "interval 7 days"


@pytest.mark.parametrize("command", [["maintain"], ["forget", "ann", "--yes"]])
def test_other_files_in_the_lake_are_not_deleted(populated_pipeline, cli, command):
    paths = [populated_pipeline.lake / name for name in ("bi/sales.parquet", "draft.tmp", "bi/a.tmp", "samples/b.tmp")]
    for path in paths:
        path.write_text("not ours")
    backdate_lake_files(populated_pipeline)
    assert cli(*command).status == 0
    assert [path.read_text() for path in paths] == ["not ours"] * 4


def test_maintenance_updates_the_mirror_after_compaction(pipeline, cli, monkeypatch):
    def read_versions(snapshot, _url):
        return {name: relation.version for name, relation in list_relations(LakeSnapshot(snapshot.lake)).items()}

    monkeypatch.setattr("tasks.serving.postgres.synchronize_mirror", read_versions)
    monkeypatch.setenv(URL_VARIABLE, "mocked")
    for seed, name in enumerate(["ann.txt", "bob.txt"]):
        pipeline.write_source_file(name, build_huawei_export(seed=seed))
        pipeline.run_nightly()
    result = cli("maintain")
    assert (result.status, "Compacted 0" in result.err) == (0, False)
    assert not json.loads(cli("status", "--json").out)["is_mirror_stale"]


def test_maintenance_exits_with_1_when_the_mirror_stays_stale(populated_pipeline, cli):
    (populated_pipeline.lake / "mirror.json").write_text('{"versions": {}}')
    result = cli("maintain")
    assert (result.status, "Compacted" in result.err) == (1, True)
    assert f"mirror is behind. {URL_VARIABLE} is not set" in result.err


def test_maintenance_flow_fails_when_the_mirror_stays_stale(populated_pipeline, monkeypatch):
    # These three would need a Prefect server.
    monkeypatch.setattr(maintenance, "MAINTAIN", maintain_lake)
    monkeypatch.setattr(maintenance, "get_run_logger", logging.getLogger)
    monkeypatch.setattr(maintenance, "create_markdown_artifact", lambda *_: None)
    (populated_pipeline.lake / "mirror.json").write_text('{"versions": {}}')
    with pytest.raises(StorageError, match="mirror is behind"):
        maintenance.maintenance.fn(str(populated_pipeline.lake))
