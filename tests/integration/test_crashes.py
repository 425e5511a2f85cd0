"""Real SIGKILL, real concurrency and a really full disk."""

import random
import shutil
import signal
import subprocess
import sys
import time

import polars as pl
import pytest

from tests.support.flow_processes import start_flow, start_nightly, wait_for_exit_code
from tests.support.servers import wait_until

pytestmark = [pytest.mark.integration, pytest.mark.usefixtures("prefect")]

TASKS = ["START_RUN", "BEGIN", "INGEST", "VALIDATE", "ENCODE", "INFER", "LBSA", "TRL", "PUBLISH"]
CRASH_POINTS = [
    *(f"tasks.prefect_tasks.activity.{name}.fn" for name in TASKS),
    "tasks.lake.transaction.Transaction._commit_rows",
]


def assert_rerun_recovers(pipeline):
    assert pipeline.run_nightly().failed == ()
    assert pipeline.read_results() == pipeline.expected
    assert list(pipeline.read_statuses().values()) == ["processed"] * 3 + ["duplicate", "quarantined"]
    assert len(pl.read_parquet(pipeline.lake / "bi/activity_records.parquet")) == 3


@pytest.mark.parametrize("function", CRASH_POINTS)
def test_rerun_recovers_when_run_is_killed_after_stage(populated_pipeline, function):
    assert wait_for_exit_code(start_nightly(populated_pipeline, killed_after=function)) == -signal.SIGKILL
    assert_rerun_recovers(populated_pipeline)


@pytest.mark.parametrize("seed", [0, 1, 2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 50))])
def test_rerun_recovers_when_run_is_killed_at_random_time(populated_pipeline, seed):
    def count_files(lake):
        return sum(len(file_names) for _, _, file_names in lake.walk())

    # Progress is measured in files, because a delay could outlast the run on a faster host.
    generator = random.Random(seed)
    file_count = generator.randrange(1, count_files(populated_pipeline.lake.with_name("reference")))
    process = start_nightly(populated_pipeline)
    wait_until(lambda: count_files(populated_pipeline.lake) >= file_count)
    time.sleep(generator.random() * 0.1)
    process.kill()
    assert wait_for_exit_code(process) == -signal.SIGKILL
    assert_rerun_recovers(populated_pipeline)


def test_flows_give_reference_tables_when_two_runs_and_maintenance_overlap(populated_pipeline):
    processes = [start_nightly(populated_pipeline) for _ in range(2)]
    wait_until((populated_pipeline.lake / "samples").exists)
    processes.append(start_flow("maintenance", lake=str(populated_pipeline.lake)))
    assert [wait_for_exit_code(process) for process in processes] == [0, 0, 0]
    assert populated_pipeline.read_results() == populated_pipeline.expected
    assert len(populated_pipeline.read_table("files")) == 5


RUN_ON_FULL_DISK = """
import shutil, subprocess, sys
from pathlib import Path
from tests.support.pipeline_harness import PipelineHarness

directory, model, *free_sizes_kb = sys.argv[1:]
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "disk", "disk"], check=True)
pipeline = PipelineHarness(directory, model)
filler_file = Path("disk/filler")
for free_kb in free_sizes_kb:
    pipeline.lake = Path("disk", free_kb).resolve()
    pipeline.run_nightly(source="empty")
    filler_file.write_bytes(bytes(shutil.disk_usage("disk").free - 1024 * int(free_kb)))
    try:
        assert pipeline.run_nightly().failed
    except Exception as error:
        assert "No space left" in str(error), error
    filler_file.unlink()
    shutil.move(pipeline.lake, free_kb)
"""


def test_rerun_recovers_when_disk_was_full(populated_pipeline, tmp_path, request, monkeypatch):
    unshare = ["unshare", "--map-root-user", "--mount"]
    probe = [*unshare, "mount", "-t", "tmpfs", "disk", tmp_path]
    if not shutil.which("unshare") or subprocess.run(probe, check=False).returncode:
        pytest.skip("a small disk needs a mount namespace, which this system does not allow")
    for name in ("disk", "empty"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("PYTHONPATH", str(request.config.rootpath))
    free_sizes_kb = ["0", "100", "500", "900"]
    arguments = [tmp_path, populated_pipeline.model, *free_sizes_kb]
    subprocess.run([*unshare, sys.executable, "-c", RUN_ON_FULL_DISK, *arguments], check=True)
    for free_kb in free_sizes_kb:
        populated_pipeline.lake = tmp_path / free_kb
        assert_rerun_recovers(populated_pipeline)
