"""ENMO, calibration and wear against wristpy: python -m benchmarks.metric_agreement WRISTPY_PYTHON CORPUS

CORPUS has free-living wear at one rate. Each subject's recordings are joined, and two simulated still spells inserted.
"""

import argparse
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_contracts.readers.array_reader import open_array_stream
from data_contracts.readers.export_reader import read_stream
from data_contracts.signals.recording import CHANNELS, GRAVITY
from tasks.metrics.standalone import measure_recording

_STILL_NOISE_STD = 0.004 * GRAVITY


def insert_still_spells(
    time_ms: NDArray[np.int64], samples: NDArray[np.float64], rng: np.random.Generator
) -> NDArray[np.int64]:
    """Hold the calmest sample of each half for 65 to 120 minutes, with noise. Returns the spells' intervals."""
    spells_ms = []
    for half_ms in np.array_split(time_ms, 2):
        duration_ms = rng.integers(65, 120) * 60_000
        start_ms = rng.integers(half_ms[0], max(half_ms[-1] - duration_ms, half_ms[0] + 1))
        rows = slice(*np.searchsorted(time_ms, [start_ms, start_ms + duration_ms]))
        seconds = samples[rows][: len(samples[rows]) // 64 * 64].reshape(-1, 64, 3)
        posture = seconds[seconds.std(axis=1).sum(axis=1).argmin()].mean(axis=0)
        samples[rows] = rng.normal(posture, _STILL_NOISE_STD, samples[rows].shape)
        spells_ms.append((start_ms, start_ms + duration_ms))
    return np.array(spells_ms)


def compare_subject(paths: Sequence[Path], peer_python: str, rng: np.random.Generator) -> dict[str, object]:
    table = pl.read_parquet(list(paths))
    period_ms = float(np.diff(table["time_ms"][:1001]).mean())
    time_ms = table["time_ms"][0] + np.rint(np.arange(len(table)) * period_ms).astype(np.int64)
    samples = table.select(CHANNELS[:3]).to_numpy().astype(np.float64)
    spells_ms = insert_still_spells(time_ms, samples, rng)
    parsed = read_stream(open_array_stream(time_ms, samples))
    minutes = measure_recording(parsed, [])[1]
    with tempfile.TemporaryDirectory() as directory:
        np.savez(exchange_path := Path(directory, "samples.npz"), time_ms=time_ms, acceleration_g=samples / GRAVITY)
        script = Path(__file__).with_name("wristpy_reference.py")
        subprocess.run([peer_python, "-I", script, exchange_path], check=True, stderr=subprocess.DEVNULL)
        peer = dict(np.load(exchange_path))
    center_ms = minutes["start_time"].dt.epoch("ms").to_numpy() + 30_000
    is_worn = minutes["is_worn"].to_numpy()
    is_peer_worn = peer["is_worn"][np.searchsorted(peer["block_start_ms"], center_ms) - 1]
    is_inserted = np.searchsorted(spells_ms.ravel(), center_ms) % 2 == 1
    calibration = parsed.calibration if peer["is_calibrated"] else None
    return {
        "first_recording": paths[0].stem,
        "calibrated": f"{bool(parsed.calibration):d}/{peer['is_calibrated'].item():d}",
        "gain": calibration and np.abs(calibration.gain[:, 0] - peer["gain"]).max(),
        "offset_g": calibration and np.abs(calibration.offset[:, 0] / GRAVITY - peer["offset_g"]).max(),
        "enmo_mg": np.average(minutes["enmo_mg"], weights=minutes["recorded_s"]) - peer["enmo_mg"],
        "minutes": len(minutes),
        "wear_differs": int((is_worn != is_peer_worn).sum()),
        "ours_wrong": int((is_worn == is_inserted).sum()),
        "peer_wrong": int((is_peer_worn == is_inserted).sum()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer_python")
    parser.add_argument("corpus", type=Path)
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    paths = {path.stem: path for path in options.corpus.glob("*/*.parquet")}
    subjects = pl.read_csv(options.corpus / "recordings.csv").sort("user_id").partition_by("subject")
    groups = ([paths[user_id] for user_id in subject["user_id"]] for subject in subjects)
    results = pl.DataFrame([compare_subject(group, options.peer_python, rng) for group in groups])
    with pl.Config(tbl_rows=-1, tbl_cols=-1, float_precision=4, tbl_width_chars=160):
        print(results, results.select(pl.col(pl.Int64).sum(), pl.col(pl.Float64).abs().max()), sep="\n")


if __name__ == "__main__":
    main()
