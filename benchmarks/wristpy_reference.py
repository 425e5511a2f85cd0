"""wristpy's calibration, ENMO and wear for each INPUT.npz. It runs in wristpy's own environment, which has polars 1."""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from wristpy.core.exceptions import CalibrationError, NoMotionError, SphereCriteriaError
from wristpy.core.models import Measurement
from wristpy.processing.calibration import GgirCalibration
from wristpy.processing.metrics import detect_nonwear, euclidean_norm_minus_one


def measure_samples(path: Path) -> None:
    """Replace the samples in `path` with the results."""
    with np.load(path) as inputs:
        raw_g = inputs["acceleration_g"]
        acceleration = Measurement(measurements=raw_g, time=pl.from_epoch(pl.Series(inputs["time_ms"]), "ms"))
    try:
        # Its default method also fits still periods that do not cover the sphere.
        calibrated = GgirCalibration(min_calibration_hours=1).run_calibration(acceleration)
    except CalibrationError, NoMotionError, SphereCriteriaError:
        calibrated = acceleration
    gain, offset_g = np.transpose([np.polyfit(raw_g[::97, i], calibrated.measurements[::97, i], 1) for i in range(3)])
    nonwear = detect_nonwear(calibrated)
    np.savez(
        path,
        is_calibrated=calibrated is not acceleration,
        gain=gain,
        offset_g=offset_g,
        enmo_mg=1000 * euclidean_norm_minus_one(calibrated).measurements.mean(),
        block_start_ms=nonwear.time.dt.epoch("ms").to_numpy(),
        is_worn=nonwear.measurements == 0,
    )


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        measure_samples(Path(argument))
