"""Accuracy and cost of the step and repetition counters: python -m benchmarks.counting CORPORA [--split dev]

CORPORA is the directory of the corpora.
"""

import argparse
import statistics
import time
import timeit
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks.counting_data import GAITS, Clip, read_clips
from hls_models import Series, count_repetitions, count_steps
from hls_models.core.series import GRAVITY
from hls_models.counting.steps import count_steps_per_second
from hls_models.simulation import simulate_motion

_STEP_CORPORA = ("pebble", "wisdm", "dsads", "selfback", "exams", "ergometer", "shoulder")


def degrade_series(series: Series) -> Series:
    """Simulate another device: the other wrist, another orientation, 20 Hz, calibration errors and a range of 2 g."""
    matrix = Rotation.from_rotvec([0.7, -1.1, 0.4]).as_matrix() * [-1.04, 0.97, 1.02]
    samples = np.clip(series.values[::5, :3] @ matrix + [0.4, -0.3, 0.5], -2 * GRAVITY, 2 * GRAVITY)
    columns = [np.interp(series.time_ms, series.time_ms[::5], column) for column in samples.T]
    return replace(series, values=np.column_stack(columns).astype(np.float32))


def print_step_rates(corpus: str, clips: Sequence[Clip]) -> None:
    rows_by_group = defaultdict(list)
    for clip in clips:
        if clip.group:
            rows_by_group[clip.group].append(count_steps_per_second(clip.series).values[:, 0])
    for group, rows in sorted(rows_by_group.items()):
        steps = np.concatenate(rows)
        if group in GAITS:
            cadences = np.percentile(60 * steps[steps > 0], [5, 50, 95]).round()
            result = f"{np.mean(steps == 0):.1%} of seconds without steps; cadence at 5, 50, 95%: {cadences}"
        else:
            result = f"{3600 * steps.mean():.0f} steps an hour"
        print(f"{corpus:10} {group:20} {len(steps) / 3600:5.2f} h  {result}", flush=True)


def print_step_errors(clips: Sequence[Clip]) -> None:
    walks = [(clip.series, clip.true_count) for clip in clips if clip.true_count]
    for name, transform in (("as recorded", replace), ("degraded", degrade_series)):
        errors = np.array([count_steps(transform(series)) / count - 1 for series, count in walks])
        print(f"Steps in {len(errors)} clips, {name}: error {np.abs(errors).mean():.1%}, bias {errors.mean():+.1%}")


def print_repetition_errors(clips: Sequence[Clip]) -> None:
    expected = np.array([clip.true_count for clip in clips])
    counts = {
        "as recorded": [count_repetitions(clip.series) for clip in clips],
        "degraded": [count_repetitions(degrade_series(clip.series)) for clip in clips],
        "the constant 10": [10] * len(clips),
    }
    for name, actual in counts.items():
        errors = np.abs(actual - expected)
        print(
            f"Repetitions, {name}: within one in {np.mean(errors <= 1):.1%} of {len(errors)} sets and "
            f"{np.mean(errors[expected != 10] <= 1):.1%} of the {np.sum(expected != 10)} not of 10; "
            f"exact in {np.mean(errors == 0):.1%}",
            flush=True,
        )


def print_unannotated_repetitions(corpora: Path, split: str) -> None:
    counts = [count_repetitions(clip.series) for clip in read_clips(corpora / "shoulder", [split])]
    print(f"shoulder: sets by count {dict(sorted((count, counts.count(count)) for count in set(counts)))}")
    clips = read_clips(corpora / "rope", [split])
    if rates_hz := [count_repetitions(clip.series) / clip.duration_s for clip in clips]:
        print(f"rope: Hz at 0, 5, 50, 95, 100% of {len(rates_hz)} bouts:", end=" ")
        print(np.percentile(rates_hz, [0, 5, 50, 95, 100]).round(2))


def print_cost() -> None:
    walk = np.tile(simulate_motion([("walking", 60)], seed=0), (60, 1))
    for name, values in (("walking", walk), ("stillness", np.tile(walk[0], (len(walk), 1)))):
        call = partial(count_steps_per_second, Series(values, start_ms=0))
        cpu_s = statistics.median(timeit.repeat(call, timer=time.process_time, number=1, repeat=21))
        print(f"Steps in an hour of {name}: {cpu_s:.4f} s of CPU")
    cpu_s = timeit.timeit(partial(count_repetitions, Series(walk, start_ms=0)), timer=time.process_time, number=1)
    print(f"Repetitions in an hour: {cpu_s:.2f} s of CPU", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--split", choices=["train", "dev", "test"], default="test")
    options = parser.parse_args()
    print_cost()
    for corpus in _STEP_CORPORA:
        clips = list(read_clips(options.corpora / corpus, [options.split]))
        print_step_rates(corpus, clips)
        if corpus == "pebble":
            print_step_errors(clips)
    print_repetition_errors(list(read_clips(options.corpora / "ulift", [options.split])))
    print_unannotated_repetitions(options.corpora, options.split)


if __name__ == "__main__":
    main()
