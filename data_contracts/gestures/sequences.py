"""Gesture sequences, their quality metrics and their contracts."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_contracts.errors import RefusedError
from data_contracts.gestures.blocks import COLUMNS, KEY_COLUMNS, LABEL_COLUMNS, iter_gesture_blocks
from data_contracts.io.input_file import InputFile
from data_contracts.quality.contract import Contract

_PLAUSIBLE_CELSIUS_RANGE = (5, 60)  # A thermopile reads about 0 during a dropout.


@dataclass(frozen=True)
class SequenceMetrics:
    """The metrics of one sequence, which `SEQUENCE_CONTRACTS` describes."""

    unnamed_rows: int
    steps: int
    lost_steps: int
    conflicting_steps: int
    empty_steps: int
    garbled_steps: int
    label_count: int
    magnitude: float
    quaternion_error: float
    angular_speed: float
    file_angular_speed: float
    temperature: float
    impossible_distances: int


_GYRO_UNIT_CAUSE = "The gyroscope is probably in degrees per second; write it in rad/s."
SEQUENCE_CONTRACTS = (
    Contract("The count with no subject, id or counter", "unnamed_rows", None, 0, "rows", "Fill in those columns."),
    Contract("The length", "steps", 5, None, "steps", "The sequence was cut short."),
    Contract("The gap in sequence_counter", "lost_steps", None, 0, "steps", "Rows are missing."),
    Contract("The count with a duplicate counter", "conflicting_steps", None, 0, "rows", "Two sequences share an id."),
    Contract("The count without acceleration", "empty_steps", None, 0, "steps", "Write it as plain numbers."),
    Contract("The count with an unreadable value", "garbled_steps", None, 0, "steps", "Write plain numbers."),
    Contract("The label count", "label_count", None, 1, "gestures", "A sequence must have one gesture."),
    Contract("The median acceleration", "magnitude", 4, 50, "m/s²", "It must be in m/s², with gravity."),
    Contract("The error in quaternion norm", "quaternion_error", None, 0.05, "%", "Write unit quaternions."),
    Contract("The mean angular speed", "angular_speed", None, 20, "rad/s", _GYRO_UNIT_CAUSE),
    Contract("The file's upper-quartile angular speed", "file_angular_speed", None, 10, "rad/s", _GYRO_UNIT_CAUSE),
    Contract("The upper-quartile temperature", "temperature", None, _PLAUSIBLE_CELSIUS_RANGE[1], "°C", "Write in °C."),
    Contract("The count of distances outside -1 to 255", "impossible_distances", None, 0, "pixels", "Check the unit."),
)


@dataclass(frozen=True, eq=False)
class GestureSequence:
    """One sequence, before validation against `SEQUENCE_CONTRACTS`."""

    subject: str
    sequence_id: str
    gesture: str  # `gesture` and `sequence_type` are empty if the file has no labels.
    sequence_type: str
    signals: Mapping[str, NDArray[Any]]  # By key of COLUMNS: (steps, channels), or (steps, 5, 8, 8) for "tof".
    measures: SequenceMetrics


def read_sequences(path: Path) -> Iterator[GestureSequence]:
    """Yield the sequences in order of first appearance. Raise `RefusedError` if the file cannot be parsed."""
    rows, file_signals = _read_rows(InputFile.from_path(path))
    angular_speeds = np.linalg.norm(file_signals["gyro"], axis=1) if "gyro" in file_signals else np.zeros(0)
    file_angular_speed = _compute_upper_quartile(angular_speeds)
    labels = pl.col(LABEL_COLUMNS)
    groups = rows.with_row_index().group_by(KEY_COLUMNS, maintain_order=True)
    sequences = groups.agg(
        pl.col("index").sort_by("sequence_counter", maintain_order=True),
        labels.filter(labels != "").unique(maintain_order=True),
    )
    counters, is_malformed = (rows[name].to_numpy() for name in ("sequence_counter", "is_malformed"))
    for subject, sequence_id, indices, gestures, sequence_types in sequences.iter_rows():
        raw_signals = {sensor: values[indices] for sensor, values in file_signals.items()}
        increments = np.diff(counters[indices], prepend=np.nan)
        duplicates = np.flatnonzero(increments == 0)
        acc = raw_signals["acc"]
        signals = _clean_signals(raw_signals, duplicates)
        metrics = SequenceMetrics(
            unnamed_rows=int(np.count_nonzero(np.isnan(counters[indices])))
            if subject and sequence_id
            else len(indices),
            steps=len(indices) - len(duplicates),
            lost_steps=int(np.ceil(np.abs(increments[increments > 0] - 1).sum())),
            conflicting_steps=int(np.count_nonzero((acc[duplicates] != acc[duplicates - 1]).any(axis=1))),
            empty_steps=int(np.count_nonzero(~(np.abs(acc) < 1e4).all(axis=1))),
            garbled_steps=int(np.count_nonzero(is_malformed[indices])),
            label_count=len({gesture.casefold() for gesture in gestures}),
            magnitude=float(np.median(_compute_norms(signals, "acc"))),
            quaternion_error=float(np.abs(_compute_norms(signals, "rotation") - 1).max(initial=0)),
            angular_speed=float(_compute_norms(signals, "gyro").mean()) if "gyro" in signals else 0,
            file_angular_speed=file_angular_speed if "gyro" in signals else 0,
            temperature=_compute_upper_quartile(raw_signals["thermal"]) if "thermal" in raw_signals else 0,
            impossible_distances=_count_invalid_distances(signals["tof"]) if "tof" in signals else 0,
        )
        yield GestureSequence(
            subject, sequence_id, "".join(gestures[:1]), "".join(sequence_types[:1]), signals, metrics
        )


def _read_rows(file: InputFile) -> tuple[pl.DataFrame, dict[str, NDArray[Any]]]:
    """Return the keys, labels and counters of all rows, and the values of each sensor with shape (rows, channels)."""
    metadata_blocks = []
    buffers: dict[str, bytearray] = {}
    # float16 represents every valid distance exactly.
    dtypes = {sensor: np.float16 if sensor == "tof" else np.float32 for sensor in COLUMNS}
    for block in iter_gesture_blocks(file):
        texts = {name: pl.col(name) if name in block else pl.lit("") for name in (*KEY_COLUMNS, *LABEL_COLUMNS)}
        texts = {name: text.fill_null("").str.strip_chars().str.normalize("NFC") for name, text in texts.items()}
        metadata = block.select("sequence_counter", "is_malformed", **texts)
        has_data = (metadata["sequence_id"] != "") | block["acc_x"].is_not_null()
        metadata_blocks.append(metadata.filter(has_data))
        block = block if has_data.all() else block.filter(has_data)
        for sensor in (sensor for sensor, names in COLUMNS.items() if names[0] in block):
            with np.errstate(over="ignore"):
                values = block.select(COLUMNS[sensor]).to_numpy().astype(dtypes[sensor])
            buffers.setdefault(sensor, bytearray()).extend(values.tobytes())
    if not any(map(len, metadata_blocks)):
        raise RefusedError("The file has a header but no rows. Export or upload it again.")
    return pl.concat(metadata_blocks), {
        sensor: np.frombuffer(buffer, dtypes[sensor]).reshape(-1, len(COLUMNS[sensor]))
        for sensor, buffer in buffers.items()
    }


def _clean_signals(raw_signals: Mapping[str, NDArray[Any]], duplicates: NDArray[np.intp]) -> dict[str, NDArray[Any]]:
    """Delete the rows at `duplicates`, and handle dropouts.

    A rotation or gyroscope signal with a dropout is removed, so that models which do not need it are used.
    """
    signals = dict(raw_signals)
    if len(duplicates):
        signals = {sensor: np.delete(values, duplicates, axis=0) for sensor, values in signals.items()}
    if "rotation" in signals and not (np.isfinite(signals["rotation"]).all() and signals["rotation"].any(axis=1).all()):
        del signals["rotation"]
    if "gyro" in signals and not (np.isfinite(signals["gyro"]).all() and signals["gyro"].any()):
        del signals["gyro"]
    if (thermal := signals.get("thermal")) is not None:
        signals["thermal"] = np.where(thermal == thermal.clip(*_PLAUSIBLE_CELSIUS_RANGE), thermal, np.nan)
    if "tof" in signals:
        signals["tof"] = signals["tof"].astype(np.float32).reshape(-1, 5, 8, 8)
    return signals


def _compute_norms(signals: Mapping[str, NDArray[Any]], sensor: str) -> NDArray[np.float64]:
    return np.asarray(np.linalg.norm(signals[sensor].astype(float), axis=1)) if sensor in signals else np.zeros(0)


def _compute_upper_quartile(values: NDArray[Any]) -> float:
    return float(np.percentile(finite_values, 75)) if len(finite_values := values[np.isfinite(values)]) else 0.0


def _count_invalid_distances(distances: NDArray[np.float32]) -> int:
    return int(np.count_nonzero((distances < -1) | (distances > 255)))
