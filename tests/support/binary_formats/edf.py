"""A writer of EDF files, through edfio."""

from datetime import UTC, datetime

import edfio

from tests.support.binary_formats import START_S

ACC_LABELS = ("Accelerometer_X", "Accelerometer_Y", "Accelerometer_Z")


def build_signals(values, labels=ACC_LABELS, dimension="mg", rate_hz=50):
    """Return signals that store integer `values` exactly, with a gain of 0.5 and an offset of 100."""
    ranges = {"physical_range": (-900, 1100), "digital_range": (-2000, 2000)}
    return [
        edfio.EdfSignal(column.astype(float), rate_hz, label=label, physical_dimension=dimension, **ranges)
        for label, column in zip(labels, values.T, strict=True)
    ]


def encode_edf(signals, start_s=START_S, is_plus=False, equipment="X", is_anonymised=False):
    """Write data records of one second."""
    start = datetime.fromtimestamp(start_s, UTC)
    recording = edfio.Recording(startdate=None if is_anonymised else start.date(), equipment_code=equipment)
    annotations = [edfio.EdfAnnotation(1, None, "marker")] if is_plus else None
    return edfio.Edf(
        signals, recording=recording, starttime=start.time(), data_record_duration=1, annotations=annotations
    ).to_bytes()
