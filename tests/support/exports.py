"""Simulated motion as tables, device exports and corpora."""

from pathlib import Path

import numpy as np
import polars as pl

from data_contracts.signals.recording import CHANNELS
from tests.support.motion import COUNTS_PER_SI_UNIT, START_MS, WORKOUT, build_labelled_recording, simulate_workout

SUBJECTS = {"ann": "train", "bob": "train", "cat": "dev", "dan": "test"}


def build_si_table(script=WORKOUT, start_ms=START_MS, rate_hz=100, seed=0):
    time_s = np.arange(round(sum(seconds for _, seconds in script) * rate_hz)) / rate_hz
    table = pl.DataFrame(simulate_workout(time_s, script, seed), schema=CHANNELS, orient="row")
    return table.insert_column(0, pl.Series("time_ms", start_ms + np.rint(time_s * 1000).astype(np.int64)))


def build_huawei_table(*args, **kwargs):
    return convert_to_huawei(build_si_table(*args, **kwargs))


def convert_to_huawei(table):
    count_columns = [
        (pl.col(name) * scale).round().clip(-32768, 32767).cast(int).alias(name.upper())
        for name, scale in zip(CHANNELS, COUNTS_PER_SI_UNIT, strict=True)
    ]
    return table.select(
        pl.col("time_ms").alias("ACC_TIME"),
        pl.col("time_ms").alias("GYRO_TIME"),
        pl.lit(7).alias("PPG1"),
        *count_columns,
    )


def format_tsv(table):
    return table.write_csv(separator="\t")


def build_huawei_export(*args, **kwargs):
    """Return the bytes of a Huawei export."""
    return format_tsv(build_huawei_table(*args, **kwargs)).encode()


def build_samples_table(samples, rate_hz=100):
    time_ms = START_MS + np.arange(len(samples)) * 1000 / rate_hz
    return pl.DataFrame(samples, schema=CHANNELS, orient="row").insert_column(0, pl.Series("time_ms", time_ms))


def write_corpus(directory, subjects=SUBJECTS):
    directory = Path(directory)
    rows = ["user_id,category,start,end"]
    for seed, (name, split) in enumerate(subjects.items()):
        recording = build_labelled_recording(name, seed)
        (directory / split).mkdir(parents=True, exist_ok=True)
        build_samples_table(recording.stretches[0].values).write_parquet(directory / split / f"{name}.parquet")
        rows += [f"{name},{record.activity},{record.start_ms},{record.end_ms}" for record in recording.truth]
    (directory / "annotations.csv").write_text("\n".join(rows) + "\n", encoding="utf-8")
    return directory
