"""The inference functions of each architecture, by name."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType

from hls_models.core.bundle import GESTURE_ARCHITECTURE, Scale
from hls_models.core.errors import ModelError
from hls_models.core.series import SAMPLE_RATE_HZ


@dataclass(frozen=True)
class Architecture:
    """The functions and constants that inference requires of a network."""

    module_name: str  # It defines `build_posterior`, and `build_features` if the network has a trunk.
    has_trunk: bool  # If False, the scales read the samples.
    get_min_stretch_s: Callable[[Sequence[Scale]], float]
    chunk_rows: Mapping[str, int]  # By device.
    uses_reduced_precision: bool
    rate_hz: int  # The network's input sampling rate.

    def import_module(self) -> ModuleType:
        """Import the inference functions, and with them torch."""
        return importlib.import_module(self.module_name)


ARCHITECTURES = {
    "stream": Architecture(
        module_name="hls_models.networks.stream.inference",
        has_trunk=True,
        get_min_stretch_s=lambda _: 3.0,  # Enough gait cycles. The heads accept any input length.
        chunk_rows={"cpu": 1850, "cuda": 14_400},  # On the CPU, six chunks are one window with its context.
        uses_reduced_precision=False,
        rate_hz=20,
    ),
    "cnn-bilstm": Architecture(
        module_name="hls_models.networks.cnn_bilstm.inference",
        has_trunk=False,
        get_min_stretch_s=lambda scales: scales[0].window_samples / SAMPLE_RATE_HZ,
        chunk_rows={"cpu": 120, "cuda": 2048},
        uses_reduced_precision=True,
        rate_hz=SAMPLE_RATE_HZ,
    ),
}


def get_architecture(name: str) -> Architecture:
    """Return the activity architecture `name`, or raise `ModelError`."""
    if name == GESTURE_ARCHITECTURE:
        raise ModelError(f"The model has architecture={name!r} and classifies gestures; expected an activity model.")
    if name not in ARCHITECTURES:
        raise ModelError(f"architecture={name!r} is unknown; expected one of {', '.join(ARCHITECTURES)}.")
    return ARCHITECTURES[name]
