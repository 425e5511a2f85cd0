"""Clips of the corpora, labelled for the step and repetition counters."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from data_contracts.devices.export_grouping import Export
from data_contracts.devices.profiles import get_builtin_profiles
from data_contracts.readers.export_reader import read_export
from data_contracts.signals.recording import Recording
from hls_models import Series

GAITS = ("walking", "running", "stairs")
NON_WALKING = "non_walking"
# Exercise without steps. Activities in which the steps are unknown, such as basketball, have no group.
STATIONARY_EXERCISE = "stationary_exercise"

_SPLICE_RATES_HZ = {"wisdm": 20, "dsads": 25}
_CATEGORIES_BY_GROUP = {
    "walking": "walking A a09 a10 a11",
    "running": "running B a12",
    "stairs": "stairs C a05 a06",
    NON_WALKING: (
        "non_walking arm_movement desk_work driving non_wear still washing_up lying sitting standing seated_task "
        "written_exam clapping phone_call raising_hands D E F G H I J K L Q R S a01 a02 a03 a04 a07"
    ),
    STATIONARY_EXERCISE: (
        "stationary_cycling bent_over_row external_rotation front_raise internal_rotation lateral_raise "
        "shoulder_pendulum trapezius_row a15 a16 a17"
    ),
}
_GROUP_BY_CATEGORY = {name: group for group, names in _CATEGORIES_BY_GROUP.items() for name in names.split()}


@dataclass(frozen=True)
class Clip:
    """One activity. In a spliced corpus, `category` is the source's activity code."""

    user_id: str
    category: str
    series: Series
    true_count: int | None = None  # Steps or repetitions.

    @property
    def group(self) -> str | None:
        return _GROUP_BY_CATEGORY.get(self.category)

    @property
    def duration_s(self) -> float:
        return len(self.series) * self.series.step_ms / 1000


def read_clips(directory: Path, splits: Sequence[str]) -> Iterator[Clip]:
    """Yield the spliced pieces of the corpus in `directory`, or else its annotated intervals without a gap."""
    splice_rate_hz = _SPLICE_RATES_HZ.get(directory.name)
    with (directory / ("splices.csv" if splice_rate_hz else "annotations.csv")).open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    for path in sorted(path for split in splits for path in (directory / split).glob("*.parquet")):
        recording = read_recording(path)
        end_ms = int(recording.time_ms[0])
        for row in (row for row in rows if row["user_id"] == path.stem):
            start_ms = end_ms if splice_rate_hz else int(row["start"])
            end_ms = start_ms + int(row["samples"]) * 1000 // splice_rate_hz if splice_rate_hz else int(row["end"])
            interval = slice(*np.searchsorted(recording.time_ms, [start_ms, end_ms]))
            time_ms = recording.time_ms[interval]
            if len(time_ms) and (series := Series(recording.samples[interval], int(time_ms[0]))).last_ms == time_ms[-1]:
                count = row.get("steps") or row.get("repetitions")
                yield Clip(
                    path.stem, row.get("category") or row["source_activity"], series, int(count) if count else None
                )


def read_recording(path: Path) -> Recording:
    """Read `path` as the pipeline does."""
    return read_export(Export(path), get_builtin_profiles()).resample()
