"""Calls of the reader, and comparisons of its output with the simulated motion."""

from pathlib import Path

import numpy as np
import polars as pl

from data_contracts.devices.profiles import get_builtin_profiles
from data_contracts.quality.contract import find_first_violation
from data_contracts.quality.recording_contracts import ModelRequirements, build_recording_contracts
from data_contracts.readers.export_reader import find_single_export, read_export, read_stream
from data_contracts.readers.format_reader import SampleStream
from data_contracts.readers.tabular.blocks import RowBlock
from data_contracts.readers.tabular.clock_columns import convert_clock_columns
from data_contracts.readers.tabular.conversion import iter_sample_blocks
from data_contracts.readers.tabular.header_detection import build_header, select_sensors
from data_contracts.signals.recording import CHANNELS
from tests.support.device_exports import write_files
from tests.support.exports import build_si_table
from tests.support.motion import DAY_MS, START_MS, simulate_workout

WAVE_SCRIPT = [("wave", 60)]
NOW_MS = START_MS + 100 * DAY_MS
ROW_INDEX = pl.int_range(pl.len())


def parse_path(path, zone=None, start=None, profiles=None):
    profiles = profiles or get_builtin_profiles()
    return read_export(find_single_export(Path(path), profiles), profiles, lambda _: zone, start)


def parse_content(content, name="ann.txt", zone=None):
    return parse_path(write_files(".", {name: content}), zone)


def parse_table(table):
    header = select_sensors(build_header(table.columns, get_builtin_profiles()))
    row_blocks = [*convert_clock_columns([RowBlock(table)], header, lambda _: None)]
    return read_stream(SampleStream(header.profile, iter_sample_blocks(lambda: row_blocks, header)))


def find_violation(parsed, min_stretch_s=3, requires_gyroscope=True):
    requirements = ModelRequirements(20, min_stretch_s, requires_gyroscope)
    contracts = build_recording_contracts(parsed.profile, requirements, NOW_MS)
    return find_first_violation(parsed.measures, contracts)


def format_iso_csv(zone, timestamp_format, start_ms=START_MS):
    """Format the motion of `WAVE_SCRIPT` as CSV, with text timestamps in `zone`."""
    time = pl.from_epoch("time_ms", "ms").dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    table = build_si_table(WAVE_SCRIPT, start_ms)
    return table.select(time.dt.strftime(timestamp_format).alias("time"), *CHANNELS).write_csv()


def compute_motion_error(recording):
    """Return the absolute difference between `recording` and the motion of `WAVE_SCRIPT`."""
    return np.abs(recording.samples - simulate_workout((recording.time_ms - START_MS) / 1000, WAVE_SCRIPT))


def assert_matches_table(parsed, si_table, atol=1e-4, edge_rows=0):
    """Assert that `parsed` is valid and resamples to `si_table`, apart from `edge_rows` of filter transients."""
    recording = parsed.resample()
    rows = slice(edge_rows, len(si_table) - edge_rows)
    np.testing.assert_array_equal(recording.time_ms, si_table["time_ms"])
    np.testing.assert_allclose(recording.samples[rows], si_table.select(CHANNELS)[rows], atol=atol)
    assert find_violation(parsed) is None
