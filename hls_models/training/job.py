"""The input and output types of a training recipe."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hls_models.core.bundle import Preprocessing, Weights
from hls_models.core.runtime import Runtime
from hls_models.core.series import CHANNEL_COUNT
from hls_models.labelled import Labelled

# Takes the items of a long loop and a label, and returns an iterable over the items that reports progress.
ProgressTracker = Callable[[Sequence[Any], str], Any]


def _skip_tracking(items: Sequence[Any], _label: str) -> Sequence[Any]:
    return items


@dataclass(frozen=True)
class Session:
    """The execution environment of training. It contains no hyperparameters."""

    device: str = "cpu"
    checkpoints: Path | None = None  # The directory from which an interrupted run resumes.
    track: ProgressTracker = _skip_tracking
    checkpoint_interval_s: float = 15.0

    @property
    def runtime(self) -> Runtime:
        return Runtime("cpu" if self.device == "cpu" else "cuda")


@dataclass(frozen=True)
class Job[Recipe]:
    """The data and hyperparameters for fitting the weights of one architecture."""

    recordings: Sequence[Labelled]
    classes: Sequence[str]
    recipe: Recipe
    lowpass_hz: float
    validation_recordings: Sequence[Labelled] = ()  # Of other subjects, for a recipe that selects among seeds.
    reads_axes: bool = False  # Whether the network may depend on the orientation of the device's axes.
    seed: int = 0
    step_count: int | None = None  # If None, `recipe` determines it.
    label: str = "Fit"
    session: Session = field(default_factory=Session)

    @property
    def hours(self) -> float:
        return sum(recording.hours for recording in self.recordings)


@dataclass(frozen=True)
class FitResult:
    """The parts of a bundle that a recipe produces."""

    weights: Weights
    preprocessing: Preprocessing
    config: Mapping[str, Any] = field(default_factory=dict)
    channel_counts: tuple[int, ...] = (CHANNEL_COUNT,)
