"""Inboxes, models and reference results that several test modules share."""

import os
import time
from dataclasses import replace

import polars as pl

from hls_models import save_bundle
from tests.support.exports import build_huawei_export

SECRET_USER = "zq7secret"


def write_mixed_inbox(pipeline):
    """Write two recordings, a copy of the first under another user, and an empty file."""
    pipeline.write_source_file("ann.txt", build_huawei_export())
    pipeline.write_source_file("bob.txt", build_huawei_export(seed=1))
    pipeline.write_source_file("carl.txt", build_huawei_export())
    pipeline.write_source_file("empty.txt", b"")


def compute_reference_results(pipeline, **options):
    """Return the results of one undisturbed run on the same inbox."""
    reference = pipeline.with_lake("reference")
    reference.run_nightly(**options)
    assert reference.read_activities()
    return reference.read_results()


def save_other_model(bundle, directory, bias=0.01, **changes):
    weights = {key: value + bias if key.endswith("head.6.bias") else value for key, value in bundle.weights.items()}
    save_bundle(other := replace(bundle, weights=weights, **changes), directory)
    return other


def backdate_lake_files(pipeline, days=8):
    for path in pipeline.lake.rglob("*"):
        os.utime(path, (time.time() - days * 86_400,) * 2)


def format_local_csv(table):
    """Write the UTC times of an SI table without a zone."""
    local_time = pl.from_epoch("time_ms", "ms").dt.strftime("%F %T%.3f").alias("time")
    return table.with_columns(local_time).drop("time_ms").write_csv().encode()
