"""The names in the user docs of the released version. Additions pass; a removal or a reordering fails."""

import importlib
import inspect
import re
import tomllib
from pathlib import Path

import polars as pl
import pytest
import yaml

from tests.support.frozen import extract_fixture

ROOT = Path(__file__).parents[1]
READER_SETTINGS = "profile user_pattern start timezone user_timezones"
RUN_SETTINGS = f"model policy {READER_SETTINGS} device precision dask_scheduler max_refused_share min_refused"
POLICY_KEYS = (
    "scales stable_weights boundary_weights change_radius_steps mask_mean_steps still_spread still_min_s mean_steps "
    "median_steps stay_weight enter_weight leave_weight switch_weight emission_floor run_margin_s min_run_s "
    "merge_gap_s merge_duration_power snap_radius_s refine_radius_s refine_min_samples energy_mean_samples "
    "min_duration_s top_k min_confidence"
)
SIGNATURES = {
    "hls_models:load_bundle": "",
    "hls_models:save_bundle": "bundle",
    "hls_models:segment": "stretches bundle policy runtime",
    "hls_models:Series": "values start_ms",
    "hls_models:Record": "activity start_ms end_ms confidence",
    "hls_models:Runtime.choose": "device precision",
    "hls_models:Policy": POLICY_KEYS,
    "hls_models:PAPER_POLICY.override": "values",
    "tasks.api:segment_arrays": "time_ms samples bundle policy runtime",
    "tasks.api:segment_file": "path bundle policy runtime profiles timezone start",
    "hls_models.labelled:Labelled": "name subject stretches truth source_rate_hz",
    "hls_models.training.job:Session": "device",
    "hls_models.training.train:Plan": "architecture axes seed steps",
    "hls_models.training.train:train": "",
    "flows.nightly:nightly.fn": f"source lake {RUN_SETTINGS}",
    "flows.backfill:backfill.fn": f"lake source from_date to_date users dry_run {RUN_SETTINGS}",
    "flows.train:train.fn": "corpora out arch classes axes folds steps seed max_merge_gap notes "
    "profile timezone device",
    "flows.gestures:gestures.fn": "source lake model demographics upside_down device max_refused_share min_refused",
    "flows.maintenance:maintenance.fn": "lake keep_samples_days",
}
COMMAND_OPTIONS = {
    "": "version help",
    "demo": "help",
    "run": f"lake {RUN_SETTINGS} dry-run",
    "backfill": f"from to user lake {RUN_SETTINGS} dry-run",
    "segment": f"model policy {READER_SETTINGS} device precision",
    "inspect": f"model {READER_SETTINGS}",
    "records": "lake user activity recording from to format out",
    "recordings": "lake user recording from to format out",
    "files": "lake user status from to format out",
    "sql": "lake format out",
    "report": "lake recording out",
    "train": "out arch classes axes folds steps seed max-merge-gap notes profile timezone device",
    "calibrate": "out model lake classes max-merge-gap profile timezone device",
    "evaluate": "split model lake predictions policy classes json report profile timezone device precision",
    "maintain": "lake keep-samples-days",
    "forget": "lake yes",
    "models import": "out classes lowest-rate",
    "models show": "lake",
    "models use": "lake policy",
    "gestures train": "out demographics upside-down preset rate seed device",
    "gestures predict": "model demographics upside-down count-cap device",
    "gestures evaluate": "model demographics upside-down count-cap json device",
    "gestures run": "model lake demographics upside-down device max-refused-share min-refused",
}
COMMAND_CHOICES = {
    "run": "auto cpu cuda float32 shipped paper stem folder",
    "records": "table csv parquet submission",
    "files": "processed duplicate quarantined failed",
    "train": "stream cnn-bilstm any fixed auto",
    "evaluate": "train dev test all",
    "gestures train": "quick standard full",
}
TABLE_COLUMNS = {
    "gesture_records": "record_id subject sequence_id gesture confidence sensors source_uri modified_at inputs_id "
    "model_id flow_run_id processed_at",
    "activity_records": "record_id recording_id user_id activity start_time end_time local_date timezone duration_s "
    "confidence coverage model_id policy_id flow_run_id processed_at",
    "recordings": "recording_id user_id source_uri start_time end_time profile sample_count rate_hz gyro_rate_hz "
    "recorded_hours coverage gap_count longest_gap_s longest_stretch_s row_count rows_dropped unreadable_share "
    "wild_timestamps duplicates_removed rows_reordered rows_retimed counts_unwrapped headers_repeated sparse_dropped "
    "stamp_span_s zigzag reused_s unpaired_share bridged_share acc_stuck_s gyro_stuck_s saturated_share "
    "quiet_magnitude impossible_s moving_rotation rigid_share quarter_hours record_count samples_id model_id "
    "policy_id classes zones_id precision flow_run_id processed_at",
    "files": "source_uri user_id status reason recording_id start_time end_time partner_uri is_partner is_latest "
    "sequence size_bytes modified_at etag content_hash profile rules_id samples_id retry_after crash_count "
    "flow_run_id processed_at measures row_digests",
}
VIEW_COLUMNS = {
    "daily_activity": "user_id local_date activity bouts minutes",
    "daily_coverage": "user_id local_date recorded_hours worn_hours",
}
EVALUATION_KEYS = (
    "tp fp fn micro_f1 per_class mean_user_f1 matched_iou boundary_mae_s duration_mae_s fp_per_hour micro_f1_ci "
    "boundary_mae_s_ci subjects recordings hours refused_recordings fitted_subjects"
)
PROFILE_WITH_EVERY_KEY = """
name = "mine"
extends = "si"
rate_hz = 25
count_bits = 16
clock = { time_ms = "unix_ms", a = "iso8601", b = "unix_s", c = "unix_us", d = "unix_ns", e = "elapsed_s" }
gyro_clock = { f = "elapsed_ms", g = "elapsed_us", h = "elapsed_ns" }
aliases = { other = "gyro_z" }
companions = ["Notes"]
time_log = "meta/time"
acc = { columns = ["acc_x", "acc_y", "acc_z"], unit = "g", scale = 1, signs = [1, 1, 1], file = "A", gravity = ["x", "y", "z"] }
gyro = { columns = ["gyro_x", "gyro_y", "gyro_z"], unit = "deg/s", scale = 1, signs = [1, 1, 1], file = "G" }
[limits]
quiet_magnitude = [1, 20]
"""  # noqa: E501
LIMIT_KEYS = (
    "rate_tolerance unreadable_share stamp_span_s zigzag reused_s unpaired_share bridged_share stuck_s impossible_s "
    "moving_rotation rigid_share saturated_share"
)


def import_name(qualified_name):
    module, _, attributes = qualified_name.partition(":")
    value = importlib.import_module(module)
    for attribute in attributes.split("."):
        value = getattr(value, attribute)
    return value


@pytest.mark.parametrize(("name", "expected"), SIGNATURES.items())
def test_signature_starts_with_the_released_parameters(name, expected):
    assert list(inspect.signature(import_name(name)).parameters)[: len(expected.split())] == expected.split()


def test_exported_names_and_attributes():
    package = importlib.import_module("hls_models")
    expected = "PAPER_POLICY Bundle ModelError Policy Record Runtime Series load_bundle save_bundle segment"
    assert set(package.__all__) >= set(expected.split())
    assert issubclass(package.ModelError, ValueError)
    assert issubclass(import_name("tasks.api:RefusedError"), ValueError)
    assert package.Record("running", 0, 1500).duration_s == 1.5
    assert package.load_bundle().policy.override({"top_k": 2}).top_k == 2


@pytest.mark.parametrize(("command", "expected"), COMMAND_OPTIONS.items())
def test_help_lists_the_released_options(cli, monkeypatch, command, expected):
    monkeypatch.setenv("COLUMNS", "250")
    words = set(re.findall(r"[\w-]+", cli(*command.split(), "--help").out))
    options = {f"--{name.replace('_', '-')}" for name in expected.split()}
    assert (options | set(COMMAND_CHOICES.get(command, "").split())) - words == set()


@pytest.mark.parametrize("name", ["lake", *RUN_SETTINGS.split()])
def test_setting_is_read_from_the_file_and_the_environment(cli, monkeypatch, name):
    # Each setting rejects a list, and the message names the setting. An unknown key has another message.
    Path("hls-har.toml").write_text(f"{name} = [1]")
    assert re.search(rf"\b{name}: Input should be", cli("records").err)
    values = {"device": "cpu", "precision": "float32", "max_refused_share": "0.1", "min_refused": "1"}
    monkeypatch.setenv(f"HLS_HAR_{name.upper()}", values.get(name, "text"))
    assert "no lake" in cli("records").err


def test_deployments_extras_and_entry_point():
    deployments = yaml.safe_load((ROOT / "deployment.yaml").read_text())["deployments"]
    by_name = {deployment["name"]: deployment for deployment in deployments}
    for name in ("nightly", "backfill", "train", "gestures", "maintenance"):
        assert by_name[name]["entrypoint"] == f"flows.{name}.{name}"
        assert by_name[name]["work_pool"]["name"] == "hls-har"
        assert import_name(f"flows.{name}:{name}").name == f"hls-har-{name}"
    assert by_name["nightly"]["parameters"]["source"] == "{{ $HLS_HAR_SOURCE }}"
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert set(project["optional-dependencies"]) >= {"dask", "postgres", "dev", "benchmarks"}
    assert callable(import_name(project["scripts"]["hls-har"]))


def test_new_lake_has_the_released_paths_and_columns(cli):
    inbox = extract_fixture("sources") / "inbox" / "ann"
    assert cli("run", inbox, "--model", extract_fixture("activity_bundle"), "--timezone", "UTC").status == 3
    released = extract_fixture("lake", "released")
    for name, expected in TABLE_COLUMNS.items():
        schema = pl.read_delta(f"lake/tables/{name}").select(expected.split()).schema
        assert schema == pl.read_delta(released / "tables" / name).schema
        assert Path(f"lake/bi/{name}.parquet").is_file()
    for name, expected in VIEW_COLUMNS.items():
        assert set(pl.read_parquet_schema(f"lake/bi/{name}.parquet")) >= set(expected.split())
    for pattern in ("report.html", "defaults.json", "lake.json", "models/policies/*.json", "samples/date=*/*.parquet"):
        assert list(Path("lake").glob(pattern)), pattern
    for directory in ("features/model=*/kind=signal", "features/model=*/kind=motion", "posteriors/model=*/scale=*"):
        assert pl.read_parquet(next(Path("lake").glob(f"{directory}/date=*/*"))).columns[:2] == ["time_ms", "value_0"]
    assert list(Path("lake").glob("fused/model=*/policy=*/date=*/*.parquet"))
    assert cli("backfill", "--dry-run").out.split()[0] == "activity,added,removed,moved,unchanged"


def test_evaluate_reads_a_corpus_and_prints_the_released_keys(cli):
    Path("corpus/dev").mkdir(parents=True)
    (extract_fixture("sources") / "inbox/ann/day1.csv.gz").rename("corpus/dev/day1.csv.gz")
    Path("corpus/recordings.csv").write_text("user_id,subject\nday1,ann")
    Path("corpus/annotations.csv").write_text("user_id,category,start,end\nday1,running,1772492458000,1772492492000")
    result = cli("evaluate", "corpus", "--split", "dev", "--predictions", "corpus/annotations.csv", "--json")
    scores = yaml.safe_load(result.out)
    assert set(scores) >= set(EVALUATION_KEYS.split())
    assert scores["per_class"]["running"]["f1"] == 1


def test_profiles_and_their_keys_are_accepted(cli):
    Path("mine.toml").write_text(PROFILE_WITH_EVERY_KEY + "".join(f"{key} = 0.5\n" for key in LIMIT_KEYS.split()))
    profiles = "huawei,si,sensor-logger-watch,witmotion,metawear,phyphox,mine.toml"
    result = cli("segment", extract_fixture("sources") / "inbox/ann/day1.csv.gz", "--profile", profiles)
    assert result.status == 0, result.err
    assert result.out.split()[0] == "user_id,category,start,end,confidence"
