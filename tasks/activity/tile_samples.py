"""The samples of a boundary tile, merged from the recordings that meet or overlap in it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from data_contracts.signals.recording import CHANNELS, Recording, snap_to_clock
from hls_models import Series
from tasks.sources.stretches import build_stretches
from tasks.timeline.motion_priority import find_motion_intervals


def merge_tile_samples(parts: Sequence[Recording]) -> Recording:
    """Give each time the sample of the first of `parts` that is in motion, or else of the first.

    The result has a gyroscope only if every part that contributes a sample has one. Zeros in its place would look
    like a wrist that stops rotating.
    """
    parts = [part for part in parts if len(part.time_ms)]
    time_ms = np.concatenate([snap_to_clock(part.time_ms) for part in parts])
    order = np.argsort(~np.concatenate([_flag_motion(part) for part in parts]), kind="stable")
    time_ms, indices = np.unique(time_ms[order], return_index=True)
    rows = order[indices]
    channel_count = np.concatenate([np.full(len(part.time_ms), part.samples.shape[1]) for part in parts])[rows].min()
    padded = [np.pad(part.samples, ((0, 0), (0, len(CHANNELS) - part.samples.shape[1]))) for part in parts]
    enmo_mg = np.concatenate([part.get_enmo_mg() for part in parts])[rows]
    return Recording(time_ms, np.concatenate(padded)[rows, :channel_count], enmo_mg)


def _flag_motion(recording: Recording) -> NDArray[np.bool_]:
    is_moving = np.zeros(len(recording.time_ms), bool)
    for stretch in build_stretches(recording):
        magnitude = Series(np.linalg.norm(stretch.values[:, :3], axis=1, keepdims=True), stretch.start_ms)
        for interval in find_motion_intervals(magnitude):
            is_moving[slice(*np.searchsorted(recording.time_ms, interval))] = True
    return is_moving
