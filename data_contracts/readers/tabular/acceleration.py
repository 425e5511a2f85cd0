"""Corrections of the acceleration that some apps need: separate gravity, inverted signs and idle zeros."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from data_contracts.devices.export_grouping import get_stem
from data_contracts.devices.profiles import Profile
from data_contracts.errors import RefusedError, TableFormatError
from data_contracts.io.input_file import InputFile
from data_contracts.io.spreadsheet import parse_csv_sheet
from data_contracts.io.text import decode_chunks
from data_contracts.signals.raw_samples import SampleBlock, SensorSamples

_MAX_GRAVITY_DISTANCE_MS = 100
_GRAVITY_OVERLAP_MS = 10_000  # Kept for the next block, whose rows may be out of order.
_MAX_GRAVITY_ROWS = 2_000_000


def fill_idle_zeros(blocks: Iterable[SampleBlock]) -> Iterator[SampleBlock]:
    """Replace each acceleration of (0, 0, 0) with the last other value, if there is one."""
    previous_values = np.zeros((3, 1), np.float32)
    for block in blocks:
        if acc := block.sensors.get("acc"):
            values = np.hstack([previous_values, acc.values])
            is_zero = ~values.any(axis=0)
            is_source = ~is_zero & np.isfinite(values).all(axis=0)
            source_rows = np.maximum.accumulate(np.arange(len(is_zero)) * is_source)
            values[:, is_zero] = values[:, source_rows[is_zero]]
            previous_values = values[:, source_rows[-1:]]
            yield _replace_acceleration(block, values[:, 1:].copy())
        else:
            yield block


def add_gravity(blocks: Iterable[SampleBlock], gravity_blocks: Iterable[SampleBlock]) -> Iterator[SampleBlock]:
    """Add the interpolated gravity to the acceleration. A row that is far from any gravity sample becomes NaN."""
    gravity_parts = (block.sensors["acc"] for block in gravity_blocks if "acc" in block.sensors)
    gravity = SensorSamples(np.empty(0), np.empty((3, 0), np.float32))
    for block in blocks:
        if not (acc := block.sensors.get("acc")):
            yield block
            continue
        end_ms = _estimate_end_ms(acc)
        while _estimate_end_ms(gravity) <= end_ms + _GRAVITY_OVERLAP_MS and len(gravity.time_ms) < _MAX_GRAVITY_ROWS:
            if not (part := next(gravity_parts, None)):
                break
            gravity = SensorSamples(np.r_[gravity.time_ms, part.time_ms], np.hstack([gravity.values, part.values]))
        yield _replace_acceleration(block, acc.values + _interpolate_gravity(gravity, acc.time_ms))
        is_kept = gravity.time_ms > end_ms - _GRAVITY_OVERLAP_MS
        gravity = SensorSamples(gravity.time_ms[is_kept], gravity.values[:, is_kept])


def negate_acceleration(block: SampleBlock) -> SampleBlock:
    """Invert all axes of the acceleration in `block`."""
    return _replace_acceleration(block, -block.sensors["acc"].values) if "acc" in block.sensors else block


def has_inverted_signs(file: InputFile, profile: Profile) -> bool:
    """Return whether the `metadata_file` beside `file` states iOS without Sensor Logger's standardisation."""
    stem = str(profile.metadata_file)
    metadata = next((item for item in file.list_siblings() if get_stem(item.name).casefold() == stem.casefold()), None)
    try:
        text = "".join(decode_chunks([metadata.read_start()])) if metadata else ""
        rows = parse_csv_sheet(text, stem, ["platform"], ["standardisation"])
    except TableFormatError:
        rows = []
    if not rows:
        raise RefusedError(f"Channels: the acceleration's sign is unknown, as no {stem}.csv states the platform.")
    return rows[0]["platform"].casefold() == "ios" and rows[0]["standardisation"].casefold() in ("", "false", "0")


def _estimate_end_ms(samples: SensorSamples) -> float:
    """Return a time near the end of `samples` that is not an outlier."""
    return float(np.median(samples.time_ms[-9:])) if len(samples.time_ms) else -np.inf


def _interpolate_gravity(gravity: SensorSamples, time_ms: NDArray[np.float64]) -> NDArray[np.float32]:
    if not len(gravity.time_ms):
        return np.full((3, len(time_ms)), np.nan, np.float32)
    order = np.argsort(gravity.time_ms, kind="stable")
    gravity_ms = gravity.time_ms[order]
    values = np.array([np.interp(time_ms, gravity_ms, axis[order]) for axis in gravity.values], np.float32)
    nearest_rows = np.rint(np.interp(time_ms, gravity_ms, np.arange(len(order)))).astype(np.intp)
    values[:, np.abs(gravity_ms[nearest_rows] - time_ms) > _MAX_GRAVITY_DISTANCE_MS] = np.nan
    return values


def _replace_acceleration(block: SampleBlock, values: NDArray[np.float32]) -> SampleBlock:
    return replace(block, sensors={**block.sensors, "acc": replace(block.sensors["acc"], values=values)})
