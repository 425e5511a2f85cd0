"""The accelerometer and gyroscope columns of a table sample."""

import re
from dataclasses import dataclass

import numpy as np

from data_contracts.errors import RefusedError
from data_contracts.io.text import normalize_column_name
from data_contracts.readers.proposal.table_sample import TableSample
from data_contracts.readers.proposal.unit_inference import (
    Vectors,
    fit_rotation,
    infer_acceleration_unit,
    measure_gravity,
)
from data_contracts.readers.tabular import column_names
from data_contracts.readers.tabular.unknown_table import GRAVITY_REMOVED, describe_columns

type Triplet = tuple[str, ...]

_MAX_GRAVITY_FREE_MAGNITUDE = 0.5  # Below gravity in any unit.


@dataclass(frozen=True, eq=False)
class AccelerometerEstimate:
    """The columns of the acceleration, and their sum with the columns of gravity."""

    columns: Triplet
    gravity_columns: Triplet
    values: Vectors
    gravity: float  # The magnitude at rest, in the file's unit.


def list_triplets(sample: TableSample, clock_column: str | None) -> list[Triplet]:
    """Return the columns that are named as x, y and z, or else each three consecutive numeric columns."""
    numeric_columns = [
        column
        for column in sample.rows.columns
        if column != clock_column and np.isfinite(sample.parse_numbers([column])).any()
    ]
    by_name = {normalize_column_name(column): column for column in numeric_columns}
    if triplets := column_names.find_axis_triplets(by_name):
        return [tuple(by_name[name] for name in triplet) for triplet in triplets]
    # A row number or another clock never decreases.
    columns = [name for name in numeric_columns if (np.diff(sample.parse_numbers([name])[:, 0]) < 0).any()]
    return [tuple(columns[index : index + 3]) for index in range(0, len(columns) - 2, 3)]


def find_accelerometer(sample: TableSample, triplets: list[Triplet], rate_hz: float) -> AccelerometerEstimate:
    """Return the triplet that measures gravity. Raise `RefusedError` if there is none."""
    gravity_columns = next(iter(_filter_triplets(triplets, column_names.GRAVITY_NAME)), ())
    candidates = [
        item for item in _filter_triplets(triplets, column_names.ACCELEROMETER_NAME) if item != gravity_columns
    ]
    estimates = []
    for columns in candidates or _list_unnamed_triplets(triplets):
        values = sample.parse_numbers(columns)
        if not _filter_triplets([columns], column_names.GRAVITY_FREE_NAME):
            estimates.append(AccelerometerEstimate(columns, (), values, measure_gravity(values, rate_hz)))
        if gravity_columns:
            total = values + sample.parse_numbers(gravity_columns)
            estimates.append(AccelerometerEstimate(columns, gravity_columns, total, measure_gravity(total, rate_hz)))
    units = [(unit, item) for item in estimates if (unit := infer_acceleration_unit(item.gravity))]
    if units:
        # Another sensor may be near one of the many scales of counts by chance, so g and m/s² come first.
        return min(units, key=lambda pair: pair[0].scale != 1)[1]
    if estimates and estimates[0].gravity > _MAX_GRAVITY_FREE_MAGNITUDE:
        return estimates[0]
    cause = GRAVITY_REMOVED if candidates or estimates else "No three columns are the axes of an accelerometer."
    raise RefusedError(f"{cause} {describe_columns(sample.rows.columns)}")


def find_gyroscope(sample: TableSample, triplets: list[Triplet], acc: AccelerometerEstimate, rate_hz: float) -> Triplet:
    """Return the triplet that is named as a gyroscope, or else the unnamed one that best predicts gravity's turning."""
    triplets = [triplet for triplet in triplets if triplet not in (acc.columns, acc.gravity_columns)]
    candidates = (
        _filter_triplets(triplets, column_names.GYROSCOPE_NAME)
        or _filter_triplets(triplets, column_names.SHORT_GYROSCOPE_NAME)
        or _list_unnamed_triplets(triplets)
    )
    return max(
        candidates,
        key=lambda columns: fit_rotation(acc.values, sample.parse_numbers(columns), rate_hz).correlation,
        default=(),
    )


def has_gyroscope_name(columns: Triplet) -> bool:
    """Return whether `columns` are named as a gyroscope's."""
    return bool(_filter_triplets([columns], column_names.GYROSCOPE_NAME, column_names.SHORT_GYROSCOPE_NAME))


def _filter_triplets(triplets: list[Triplet], *patterns: re.Pattern[str]) -> list[Triplet]:
    return [item for item in triplets if any(pattern.search(normalize_column_name(item[0])) for pattern in patterns)]


def _list_unnamed_triplets(triplets: list[Triplet]) -> list[Triplet]:
    patterns = (column_names.ACCELEROMETER_NAME, column_names.GYROSCOPE_NAME, column_names.OTHER_SENSOR_NAME)
    named_triplets = _filter_triplets(triplets, *patterns)
    return [triplet for triplet in triplets if triplet not in named_triplets]
