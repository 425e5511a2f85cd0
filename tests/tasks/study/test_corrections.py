"""Corrections through the command line. The model's records are wave from 10 to 35 s, and twist from 50 to 70 s."""

import itertools
from pathlib import Path

import polars as pl
import pytest

from data_contracts.timing.unix_time import from_unix_ms
from flows.runner.summary_text import list_notices
from hls_models.training.recipes import stream_adaptation
from hls_models.training.recipes.stream import build_dataset
from tasks.admin.maintenance import maintain_lake
from tasks.lake import transaction
from tests.support.crashes import simulate_crash_at
from tests.support.exports import build_huawei_export, build_si_table, convert_to_huawei, format_tsv
from tests.support.lake_scenarios import backdate_lake_files
from tests.support.motion import DAY_MS, START_MS, WORKOUT
from tests.support.pipeline_harness import find_files_containing

pytestmark = pytest.mark.scenario

TABLE_NAMES = ("activity_records", "recordings", "daily_summary", "weekly_summary", "uncorrected_records")


@pytest.fixture
def study(pipeline, skip_derived_outputs):
    pipeline.write_source_file("ann.txt", build_huawei_export())
    pipeline.run_nightly()
    return pipeline


def format_time(offset_s):
    return from_unix_ms(START_MS + 1000 * offset_s).isoformat()


def add_correction(cli, activity, start_s, end_s, *options):
    times = ("--start", format_time(start_s), "--end", format_time(end_s))
    result = cli("corrections", "add", "--user", "ann", *times, "--activity", activity, *options)
    assert result.status == 0, result.err
    return result.out.strip()


def read_bouts(pipeline):
    """Return the activity, the origin and the bounds, rounded to 5 s."""
    bounds_s = ((pl.col("start_time", "end_time").dt.epoch("ms") - START_MS) / 5000).round().cast(int) * 5
    return pipeline.read_table("activity_records").select("activity", "origin", bounds_s).rows()


def read_tables(pipeline):
    return [pipeline.read_table(name).rows() for name in TABLE_NAMES]


def test_corrections_change_records_and_totals_and_removing_them_restores_every_table(study, cli):
    original_tables = read_tables(study)
    ids = [
        add_correction(cli, "none", 20, 25),
        add_correction(cli, "Walking", 45, 75),
        add_correction(cli, "WAVE", 0, 15),
    ]
    assert read_bouts(study) == [
        ("wave", "correction", 0, 20),
        ("wave", "model", 25, 35),
        ("Walking", "correction", 45, 75),
    ]
    records = study.read_table("activity_records")
    assert records["mean_enmo_mg"].is_not_null().all()
    assert records["steps"].is_not_null().to_list() == [False, False, True]
    assert records["model_id"].is_null().to_list() == [True, False, True]
    assert study.read_table("recordings")["record_count"].item() == 3
    expected_minutes = pytest.approx(records["duration_s"].sum() / 60, abs=1e-3)
    assert study.read_table("daily_summary")["exercise_minutes"].item() == expected_minutes
    assert pl.read_parquet("lake/bi/daily_activity.parquet")["minutes"].sum() == expected_minutes
    assert pl.read_parquet("lake/bi/activity_records.parquet").sort("start_time").equals(records)

    assert cli("corrections", "remove", *ids).status == 0
    assert read_tables(study) == original_tables
    history = pl.read_csv(cli("corrections", "list", "--format", "csv").data, infer_schema=False)
    assert history["correction_id"].to_list() == ids
    assert history["removed_at"].is_not_null().all()
    assert cli("corrections", "remove", "typo").status == 2


def test_later_correction_applies_until_it_is_removed_and_a_repeated_one_is_not_stored_twice(study, cli):
    first_id = add_correction(cli, "yoga", 0, 75)
    assert add_correction(cli, "yoga", 0, 75) == first_id
    second_id = add_correction(cli, "none", 30, 40)
    assert read_bouts(study) == [("yoga", "correction", 0, 30), ("yoga", "correction", 40, 75)]
    cli("corrections", "remove", second_id)
    assert read_bouts(study) == [("yoga", "correction", 0, 75)]


def test_correction_survives_a_longer_upload_a_backfill_and_expired_samples(study, cli):
    correction_id = add_correction(cli, "yoga", 60, 100)
    assert study.read_table("activity_records")["coverage"][-1] == pytest.approx(0.5, abs=0.01)
    table = build_si_table([*WORKOUT, ("rest", 30), ("wave", 20), ("rest", 10)])
    study.write_source_file("ann.txt", format_tsv(convert_to_huawei(table)).encode())
    study.run_nightly()
    expected = [("wave", "model", 10, 35), ("twist", "model", 50, 60), ("yoga", "correction", 60, 100)]
    assert read_bouts(study) == [*expected, ("wave", "model", 110, 130)]
    corrected = study.read_table("activity_records").filter(origin="correction")
    assert corrected["coverage"].item() == 1

    maintain_lake(study.open_lake(), keep_samples_days=0)
    Path("long.toml").write_text("min_duration_s = 23")
    study.run_backfill(policy="long.toml")
    assert read_bouts(study) == [expected[0], expected[2]]
    assert study.read_table("activity_records").filter(origin="correction").equals(corrected)
    study.run_backfill()
    cli("corrections", "remove", correction_id)
    reference = study.with_lake("reference")
    reference.run_nightly()
    assert read_bouts(study) == read_bouts(reference)


def test_correction_across_two_recordings_is_one_record_and_is_unaffected_by_distant_uploads(study, cli):
    study.write_source_file("ann (2).txt", build_huawei_export(start_ms=START_MS + 80_000, seed=1))
    study.run_nightly()
    add_correction(cli, "yoga", 45, 120)
    expected = read_bouts(study)
    assert expected == [("wave", "model", 10, 35), ("yoga", "correction", 45, 120), ("twist", "model", 130, 150)]
    # This one's horizon starts between the two recordings.
    study.write_source_file("ann (3).txt", build_huawei_export(start_ms=START_MS + 3 * DAY_MS + 85_000, seed=2))
    study.run_nightly()
    assert read_bouts(study)[:-2] == expected
    study.remove_recording(study.read_table("recordings")["recording_id"][0])
    assert read_bouts(study)[:-2] == expected[1:]
    assert study.read_table("recordings")["record_count"].to_list() == [2, 2]


def test_correction_that_is_added_during_a_run_applies_to_its_records(study):
    def correct_and_publish(publish, *arguments):
        study.add_correction("ann", "none", START_MS, START_MS + 40_000)
        return publish(*arguments)

    Path("gap.toml").write_text("merge_gap_s = 9")
    study.executor.hooks["publish"] = correct_and_publish
    study.run_backfill(policy="gap.toml")
    assert read_bouts(study) == [("twist", "model", 50, 70)]


@pytest.mark.parametrize("commit_index", [0, 3])
def test_killed_correction_is_completed_by_the_next_run(study, commit_index):
    calls = itertools.count()
    with simulate_crash_at(study, transaction, "write_deltalake", lambda *_: next(calls) == commit_index):
        study.add_correction("ann", "none", START_MS, START_MS + 40_000)
    study.run_nightly()
    assert read_bouts(study) == [("twist", "model", 50, 70)]
    assert len(study.read_table("uncorrected_records")) == 2


def test_import_is_all_or_nothing_and_names_the_invalid_row(study, cli):
    valid = f"ann,yoga,{format_time(0)},{format_time(40)}"
    cases = {
        f"Ann,yoga,{format_time(50)},{format_time(60)}": "no recording of the user 'Ann'. The nearest is 'ann'",
        f"ann,yoga,{format_time(60)},{format_time(50)}": "is not after start",
        "ann,yoga,2026-03-02 08:00:50,2026-03-02 08:01:00": "has no time zone",
        f"ann,wave,{format_time(30)},{format_time(60)}": "overlaps that of rows.csv, row 2",
        f"ann,yoga,{format_time(3600)},{format_time(3700)}": "The nearest runs from 2026-03-02T08:00:00Z",
        "ann,yoga,1772438450,1772438460": "no recording of 'ann' overlaps",
        f"ann,yoga,{START_MS + 50_000}000000,{START_MS + 60_000}000000000": "no recording of 'ann' overlaps",
        f"ann,yoga,{format_time(50)},{format_time(90_000)}": "from 1 s to 24 hours",
        f"ann,twisst,{format_time(50)},{format_time(60)}": "did you mean 'twist'",
        f"ann,=1+1,{format_time(50)},{format_time(60)}": "cannot name an activity",
    }
    stored_files = study.list_stored_files()
    for row, message in cases.items():
        Path("rows.csv").write_text(f"user_id,category,start,end\n{valid}\n{row}\n")
        result = cli("corrections", "import", "rows.csv")
        assert (result.status, "rows.csv, row 3: " in result.err, message in result.err) == (1, True, True), result.err
    assert study.list_stored_files() == stored_files

    local = "ann,twisst,2026-03-02 09:00:45,2026-03-02 09:01:15"
    Path("rows.csv").write_text(f"Diary\n\nUser ID,Category,Start,End\n{valid}\n{valid}\n{local}\nann,unknown,0,9\n")
    result = cli("corrections", "import", "rows.csv", "--timezone", "Europe/Paris", "--new-class")
    assert len(result.out.split()) == 2
    assert read_bouts(study) == [("yoga", "correction", 0, 40), ("twisst", "correction", 45, 75)]


def test_dry_run_counts_the_corrections_that_the_model_agrees_with(study, cli):
    add_correction(cli, "none", 45, 75)
    add_correction(cli, "wave", 15, 30)
    add_correction(cli, "yoga", 0, 5)
    tables = read_tables(study)
    Path("long.toml").write_text("min_duration_s = 23")
    notice = list_notices(study.run_backfill(policy="long.toml", dry_run=True))[-1]
    assert notice.startswith("The model agrees with 2 of 3 corrections")
    assert notice.endswith("agrees with 1.")
    assert read_tables(study) == tables


def test_dry_run_counts_a_correction_once_when_it_spans_distant_batches(study):
    study.write_source_file("ann (2).txt", build_huawei_export(start_ms=START_MS + 10 * DAY_MS, seed=1))
    study.run_nightly()
    study.add_correction("ann", "none", START_MS + 45_000, START_MS + 10 * DAY_MS + 5000)
    study.add_correction("ann", "none", START_MS + 10 * DAY_MS + 10_000, START_MS + 10 * DAY_MS + 35_000)
    study.configure_execution(max_batch_size=1)
    Path("long.toml").write_text("min_duration_s = 23")
    summary = study.run_backfill(policy="long.toml", dry_run=True)
    assert (summary.correction_count, summary.agreed_correction_count) == (2, 1)
    assert summary.previously_agreed_correction_count == 0


def test_export_is_a_corpus_whose_unchecked_time_is_unknown(study, cli):
    assert cli("corrections", "export", "--out", "corpus").status == 2
    add_correction(cli, "yoga", 10, 35)
    add_correction(cli, "none", 50, 60)
    assert cli("corrections", "export", "--out", "corpus").status == 0
    bounds_s = ((pl.col("start", "end") - START_MS) / 1000).round()
    assert pl.read_csv("corpus/annotations.csv").select("category", bounds_s).rows() == [
        ("unknown", 0, 10),
        ("yoga", 10, 35),
        ("unknown", 35, 50),
        ("unknown", 60, 80),
    ]
    assert pl.read_csv("corpus/recordings.csv").rows() == [("clip-00001", "ann")]
    segmented = cli("segment", "corpus/train/clip-00001.parquet", "--model", study.model)
    assert pl.read_csv(segmented.data)["category"].to_list() == ["wave", "twist"]
    assert "is not empty" in cli("corrections", "export", "--out", "corpus").err

    backdate_lake_files(study)
    maintain_lake(study.open_lake(), keep_samples_days=0)
    assert "expired" in cli("corrections", "export", "--out", "later").err


@pytest.mark.parametrize(
    ("activities", "options", "expected_columns"),
    [
        (["none"], [], [{0}]),
        (["none", "yoga"], [], [{0}, {11}]),
        # The interval of `running` becomes background, which must still allow all 10 old classes.
        (["running", "yoga"], ["--classes", "yoga"], [set(range(11)), {11}]),
    ],
)
def test_train_from_export_allows_only_the_corrected_class(
    study, cli, monkeypatch, activities, options, expected_columns
):
    def record_dataset(*arguments):
        datasets.append(build_dataset(*arguments))
        return datasets[-1]

    datasets = []
    monkeypatch.setattr(stream_adaptation, "build_dataset", record_dataset)
    for activity, start_s in zip(activities, (10, 50), strict=False):
        add_correction(cli, activity, start_s, start_s + 20)
    cli("corrections", "export", "--out", "corpus")
    result = cli("train", "corpus", "--from", "shipped", "--steps", "1", "--out", "net", *options)
    assert result.status == 0, result.err
    (dataset,) = datasets
    labels = [dataset.labels[time_s * dataset.rate_hz] for time_s in (20, 60)[: len(activities)]]
    assert [set(dataset.allowed[label].nonzero()[:, 0].tolist()) for label in labels] == expected_columns


def test_forget_erases_corrections_and_the_roster_row(pipeline, cli):
    pipeline.write_source_file("zq7secret.txt", build_huawei_export())
    pipeline.run_nightly()
    pipeline.add_correction("zq7secret", "yoga", START_MS, START_MS + 40_000)
    roster = "user_id,note\nzq7secret,private-note\nbob,other\n"
    pipeline.import_roster(roster)
    assert cli("forget", "zq7secret", "--yes").status == 0
    assert pipeline.import_roster(roster).erased_user_count == 1
    assert [find_files_containing(text, pipeline.lake) for text in ("zq7secret", "private-note", "yoga")] == [[]] * 3
    assert pipeline.read_table("participants")["user_id", "note"].rows() == [("bob", "other")]
