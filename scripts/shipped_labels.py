"""The translation of the open corpora's annotations into the shipped model's training labels."""

import csv
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hls_models.core.records import OTHER_EXERCISE, Record
from hls_models.core.series import SAMPLE_RATE_HZ
from hls_models.labelled import Labelled

OPEN_CORPORA = (
    "wisdm", "dsads", "badminton", "table_tennis", "shoulder", "selfback", "umafall", "pebble", "nurses", "ergometer",
    "exams",
)  # fmt: skip
CLASSES = (
    "badminton", "basketball", "jumping", "kicking", OTHER_EXERCISE, "rowing", "running", "stairs", "table_tennis",
    "walking",
)  # fmt: skip

# The other shoulder exercises are so slight that they may be background.
_WHOLE_ARM_EXERCISES = {"bent_over_row", "front_raise", "lateral_raise", "trapezius_row"}
_CLASS_BY_SOURCE_ACTIVITY = {
    "A": "walking", "B": "running", "C": "stairs", "M": "kicking", "P": "basketball",
    "a09": "walking", "a12": "running", "a17": "rowing", "a18": "jumping", "a19": "basketball",
}  # fmt: skip
_OTHER_EXERCISE_CODES = ("O", "a14")  # Playing catch, and the cross trainer.

Splice = tuple[str, int]  # A piece of a spliced recording: the source's activity code and the sample count.


def read_splices(corpus_directory: Path) -> dict[str, list[Splice]]:
    """Return the pieces of each recording in time order. The result is empty unless the corpus is spliced."""
    splices = defaultdict(list)
    if (path := corpus_directory / "splices.csv").is_file():
        for row in csv.DictReader(path.read_text(encoding="utf-8").splitlines()):
            splices[row["user_id"]].append((row["source_activity"], int(row["samples"])))
    return splices


def relabel_recording(recording: Labelled, splices: Sequence[Splice]) -> Labelled:
    """Return `recording`, annotated with its corpus's own classes, with labels from `CLASSES`."""
    truth = [record for record in recording.truth if record.activity in CLASSES]
    if splices:
        return replace(recording, truth=_label_splices(recording, splices))
    if recording.corpus == "shoulder":
        sets = [record for record in recording.truth if record.activity in _WHOLE_ARM_EXERCISES]
        truth = [replace(record, activity=OTHER_EXERCISE) for record in sets]
        return replace(recording, truth=truth, unannotated_classes=[OTHER_EXERCISE])
    if recording.corpus == "nurses":
        # Sustained running and stairs are rare on a shift. Allowing them would let any walk take those names.
        return replace(recording, unannotated_classes=["walking"])
    if recording.corpus == "umafall" and truth:
        activity = truth[0].activity
        return replace(recording, truth=[_find_movement(recording, activity)], unannotated_classes=[activity])
    return replace(recording, truth=truth)


def _label_splices(recording: Labelled, splices: Sequence[Splice]) -> list[Record]:
    """Label a workout's rests as background, since the Merge step bridges them, and other exercise as such."""
    truth = []
    end_ms = recording.stretches[0].start_ms
    for code, sample_count in splices:
        start_ms = end_ms
        end_ms += sample_count * round(1000 / recording.source_rate_hz)
        piece = Record(_CLASS_BY_SOURCE_ACTIVITY.get(code, OTHER_EXERCISE), start_ms, end_ms)
        workouts = (record for record in recording.truth if record.activity == piece.activity)
        if code in _OTHER_EXERCISE_CODES or any(record.compute_overlap_ms(piece) > 500 for record in workouts):
            truth.append(piece)
    return truth


def _find_movement(recording: Labelled, activity: str) -> Record:
    """Return the span of the seconds whose acceleration deviates by at least half of the clip's maximum."""
    stretch = max(recording.stretches, key=len)
    magnitudes = np.linalg.norm(stretch.values[: len(stretch) // SAMPLE_RATE_HZ * SAMPLE_RATE_HZ, :3], axis=1)
    stds = magnitudes.reshape(-1, SAMPLE_RATE_HZ).std(axis=1)
    seconds = np.flatnonzero(stds >= stds.max() / 2).tolist()
    return Record(activity, stretch.start_ms + 1000 * seconds[0], stretch.start_ms + 1000 * (seconds[-1] + 1))
