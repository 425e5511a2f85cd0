"""Write the corrected intervals and their samples as a corpus for `train --from`."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from data_contracts.corpus.annotations import UNKNOWN_CATEGORY
from data_contracts.corpus.metadata import METADATA_FILE_NAME
from data_contracts.errors import OptionError
from data_contracts.schemas import RECORDINGS
from data_contracts.signals.recording import CHANNELS, GRID_STEP_MS, MAX_INTERPOLATED_GAP_MS, Recording
from tasks.activity.artifacts import ArtifactStore
from tasks.activity.measuring import Measurer
from tasks.execution.progress import track_progress
from tasks.lake.model_registry import read_current_model
from tasks.lake.snapshot import LakeSnapshot
from tasks.serving.csv_escaping import escape_formula
from tasks.storage.filesystem import open_atomic, write_bytes
from tasks.timeline.corrections import NO_ACTIVITY, Correction, read_corrections, resolve_corrections
from tasks.timeline.intervals import Interval, merge_intervals
from tasks.timeline.recordings import TILE_CONTEXT_MS, Timeline, load_recording_infos

_MAX_CLIP_MS = 3 * 3_600_000  # Bounds the samples in memory.


@dataclass(frozen=True)
class ExportResult:
    """What `export_corrections` wrote."""

    clip_count: int
    exported_correction_count: int
    skipped_correction_count: int  # Their samples have expired, or their recording is gone.


def export_corrections(snapshot: LakeSnapshot, output_directory: Path) -> ExportResult:
    """Write one clip per group of nearby corrections. The context around them is `unknown`, as nobody checked it."""
    if output_directory.is_file() or any(output_directory.glob("*")):
        raise OptionError(f"{output_directory} is not empty. Give --out a new directory.")
    parts_by_user = {user_id: resolve_corrections(rows) for user_id, rows in read_corrections(snapshot).items()}
    if not (parts_by_user and (model := read_current_model(snapshot.lake))):
        raise OptionError("The lake has no corrections. Add some with `corrections add`.")
    artifacts = ArtifactStore(snapshot.lake, model, "float32")
    recordings = snapshot.scan_table(RECORDINGS).drop("quarter_hours")
    recordings_by_user = recordings.filter(pl.col("user_id").is_in(list(parts_by_user))).collect().group_by("user_id")
    annotation_rows: list[Sequence[object]] = [("user_id", "category", "start", "end")]
    subject_rows: list[Sequence[object]] = [("user_id", "subject")]
    exported_ids: set[str] = set()
    for (user_id,), rows in track_progress(sorted(recordings_by_user, key=lambda group: str(group[0])), "Users"):
        timeline = Timeline(load_recording_infos(rows))
        for clip in _iter_clips(Measurer(artifacts, timeline), timeline, parts_by_user[str(user_id)]):
            bounds = Interval(int(clip.time_ms[0]), int(clip.time_ms[-1]) + GRID_STEP_MS)
            if not (parts := [part for part in parts_by_user[str(user_id)] if part.interval.overlaps_with(bounds)]):
                continue
            if not exported_ids:
                # Without this file, all time of an interrupted export would be background. Empty, it is invalid.
                write_bytes(output_directory / "annotations.csv", b"")
            name = f"clip-{len(subject_rows):05}"  # A user id may not be a valid file name.
            _write_clip(output_directory / "train" / f"{name}.parquet", clip)
            subject_rows.append((name, escape_formula(str(user_id))))
            annotation_rows += ((name, category, *interval) for interval, category in _label_clip(bounds, parts))
            exported_ids.update(part.correction_id for part in parts)
    if not exported_ids:
        raise OptionError("No correction has stored samples: they have expired, or their recordings are gone.")
    # A `none` correction is background, and must also exclude the classes that no correction names.
    write_bytes(output_directory / METADATA_FILE_NAME, b"is_fully_annotated = true\n")
    _write_csv(output_directory / "recordings.csv", subject_rows)
    _write_csv(output_directory / "annotations.csv", annotation_rows)
    all_ids = {part.correction_id for parts in parts_by_user.values() for part in parts}
    return ExportResult(len(subject_rows) - 1, len(exported_ids), len(all_ids - exported_ids))


def _iter_clips(measurer: Measurer, timeline: Timeline, parts: Sequence[Correction]) -> Iterator[Recording]:
    recorded = merge_intervals((recording.interval for recording in timeline.recordings), MAX_INTERPOLATED_GAP_MS)
    for padded in merge_intervals(part.interval.pad_by(TILE_CONTEXT_MS) for part in parts):
        for start_ms, end_ms in (interval.clip_to(padded) for interval in padded.select_overlapping(recorded)):
            clip_count = -((start_ms - end_ms) // _MAX_CLIP_MS)
            edges_ms = [start_ms + (end_ms - start_ms) * index // clip_count for index in range(clip_count + 1)]
            clips = (measurer.read_samples(Interval(*edges_ms[index : index + 2])) for index in range(clip_count))
            yield from filter(None, clips)


def _label_clip(bounds: Interval, parts: Sequence[Correction]) -> list[tuple[Interval, str]]:
    named = [(part.interval.clip_to(bounds), part.activity) for part in parts if part.activity != NO_ACTIVITY]
    context = bounds.subtract_intervals(part.interval for part in parts)
    return sorted([*named, *((interval, UNKNOWN_CATEGORY) for interval in context)])


def _write_clip(path: Path, clip: Recording) -> None:
    with open_atomic(path) as file:
        pl.DataFrame({"time_ms": clip.time_ms, **dict(zip(CHANNELS, clip.samples.T, strict=False))}).write_parquet(file)


def _write_csv(path: Path, rows: Sequence[Sequence[object]]) -> None:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    write_bytes(path, text.getvalue().encode())
