import os

from tests.support.exports import build_huawei_export
from tests.support.pipeline_harness import PipelineHarness


def test_hidden_files_partial_uploads_and_the_lake_are_not_listed(pipeline):
    pipeline.lake = pipeline.inbox / "lake"
    for name in ("ann.txt", ".DS_Store", ".sync/bob.txt", "bob.txt.part", "bob.TMP"):
        pipeline.write_source_file(name, build_huawei_export())
    pipeline.run_nightly()
    pipeline.run_nightly()
    assert pipeline.read_statuses() == {"ann.txt": "processed"}


def test_invalid_directory_entries_are_quarantined(pipeline, tmp_path):
    PipelineHarness(tmp_path / "elsewhere", None).write_source_file("ann.txt", build_huawei_export())
    (pipeline.inbox / "linked").symlink_to(tmp_path / "elsewhere" / "inbox")
    (pipeline.inbox / "loop").symlink_to(pipeline.inbox)
    (pipeline.inbox / "broken.txt").symlink_to("nowhere")
    os.mkfifo(pipeline.inbox / "pipe.txt")
    pipeline.write_source_file(os.fsdecode(b"caf\xe9.txt"), build_huawei_export(seed=1))
    assert len(pipeline.run_nightly(user_pattern="stem").quarantined) == 3
    assert pipeline.read_statuses()["linked/ann.txt"] == "processed"
    assert pipeline.run_nightly().unchanged_count == 4


def test_unmatched_path_is_quarantined_until_the_pattern_matches(pipeline):
    pipeline.write_source_file("ann.txt", build_huawei_export())
    assert "names no user" in pipeline.run_nightly(user_pattern="folder").quarantined[0].reason
    assert pipeline.run_nightly(user_pattern="stem").new_user_ids == ("ann",)


def test_listing_failure_is_retired_when_the_directory_can_be_listed(pipeline, monkeypatch):
    pipeline.write_source_file("ann/day1.txt", build_huawei_export())
    pipeline.run_nightly(user_pattern="folder")
    scandir = os.scandir

    def deny_access(path):
        if path == pipeline.inbox / "ann":
            raise PermissionError("denied")
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", deny_access)
        assert len(pipeline.run_nightly().failed) == 1
    assert pipeline.read_statuses() == {"ann/day1.txt": "processed", "ann": "failed"}
    assert not pipeline.read_latest_files()["ann/day1.txt"].is_deleted
    assert pipeline.run_nightly().failed == ()
    assert pipeline.read_statuses() == {"ann/day1.txt": "processed"}
