"""The stored arrays of one model. Each is named by a hash of its inputs, so a stage is redone only when they change."""

from dataclasses import dataclass
from pathlib import Path

from data_contracts.timing.unix_time import from_unix_ms
from hls_models import Bundle, Policy
from tasks.config.model_selection import get_requirements
from tasks.lake.array_store import read_footer
from tasks.lake.layout import Lake
from tasks.lake.model_registry import ModelReference, load_model
from tasks.metrics.seconds import METRICS_VERSION
from tasks.timeline.intervals import Interval
from tasks.timeline.recordings import InferenceUnit, ModelVersion, RecordingInfo


@dataclass(frozen=True)
class ArtifactStore:
    """A lake's arrays for one bundle, policy and precision."""

    lake: Lake
    reference: ModelReference
    precision: str

    @property
    def bundle(self) -> Bundle:
        return load_model(self.lake, self.reference)[0]

    @property
    def policy(self) -> Policy:
        return load_model(self.lake, self.reference)[1]

    @property
    def model_version(self) -> ModelVersion:
        return ModelVersion(self.bundle.model_id, self.reference.policy_id, ", ".join(self.bundle.classes))

    def get_samples_path(self, recording: RecordingInfo) -> Path:
        return self._get_path(InferenceUnit((recording,)), "samples")

    def get_seconds_path(self, unit: InferenceUnit) -> Path:
        return self._get_path(unit, "seconds", f"version={METRICS_VERSION}")

    def get_signal_path(self, unit: InferenceUnit) -> Path:
        return self._get_path(unit, "features", f"model={self.bundle.model_id}", "kind=signal")

    def get_motion_path(self, unit: InferenceUnit, model_id: str | None = None) -> Path:
        return self._get_path(unit, "features", f"model={model_id or self.bundle.model_id}", "kind=motion")

    def get_posterior_path(self, unit: InferenceUnit, scale: str) -> Path:
        directories = ("posteriors", f"model={self.bundle.model_id}", f"scale={scale}")
        return self._get_path(unit, *directories, suffix=f"-{self.precision}")

    def get_fused_path(self, unit: InferenceUnit) -> Path:
        directories = ("fused", f"model={self.bundle.model_id}", f"policy={self.reference.policy_id}")
        return self._get_path(unit, *directories, suffix=f"-{self.precision}")

    def has_fused_output(self, unit: InferenceUnit) -> bool:
        return self.get_fused_path(unit).is_file() and self.get_motion_path(unit).is_file()

    def has_posteriors(self, unit: InferenceUnit) -> bool:
        posterior_paths = (self.get_posterior_path(unit, scale) for scale in self.bundle.scale_names)
        return all(path.is_file() for path in (self.get_motion_path(unit), *posterior_paths))

    def is_computable(self, unit: InferenceUnit) -> bool:
        """Return False once the samples of `unit` have expired, unless this model's output is still stored."""
        if self.has_fused_output(unit) or self.has_posteriors(unit):
            return True
        return all(self.get_samples_path(recording).is_file() for recording in unit.recordings)

    def is_decodable(self, recording: RecordingInfo) -> bool:
        """Return whether this model can give the stored `recording` new records."""
        meets_requirements = recording.meets_requirements(get_requirements(self.bundle))
        return meets_requirements and self.is_computable(InferenceUnit((recording,)))

    def read_sampled_intervals(self, recording: RecordingInfo, model_id: str | None = None) -> list[Interval]:
        """Read the intervals of `recording` that have real samples, from the motion file of any model."""
        path = self.get_motion_path(InferenceUnit((recording,)), model_id)
        return [Interval(*bounds) for bounds in read_footer(path, "real_spans_ms")]

    def _get_path(self, unit: InferenceUnit, *directories: str, suffix: str = "") -> Path:
        day = from_unix_ms(unit.start_ms).date()
        return self.lake.get_array_path(*directories, day=day, user_id=unit.user_id, name=unit.name + suffix)
