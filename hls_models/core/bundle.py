"""A bundle: a model's weights, preprocessing, classes and policy, stored as safetensors plus JSON."""

import hashlib
import json
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError

from hls_models.core.errors import ModelError
from hls_models.core.policy import Policy
from hls_models.core.series import ACC_CHANNEL_COUNT, CHANNEL_COUNT, SAMPLE_STEP_MS

FORMAT_VERSION = 2  # Version 2 adds `channel_counts` and durations per class.
GESTURE_ARCHITECTURE = "gestures"  # The architecture of a gesture ensemble, which has no scales and no policy.
MANIFEST_FILE = "bundle.json"
WEIGHTS_FILE = "weights.safetensors"
SHIPPED_DIRECTORY = Path(__file__).parents[1] / "shipped"

# Arrays and not tensors, so that a command which computes nothing does not import torch.
type Weights = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Scale:
    """The window and hop of one posterior, in samples at 100 Hz."""

    name: str
    window_samples: int
    hop_samples: int


@dataclass(frozen=True)
class Preprocessing:
    """The parameters other than the weights that determine posteriors."""

    scales: tuple[Scale, ...]  # Shortest first.
    lowpass_hz: float = 40.0
    lowpass_order: int = 4

    def to_json(self) -> dict[str, Any]:
        """Return the stored form. `model_id` hashes these keys in this order."""
        scales = [
            {"name": scale.name, "window_samples": scale.window_samples, "hop_samples": scale.hop_samples}
            for scale in self.scales
        ]
        return {"scales": scales, "lowpass_hz": self.lowpass_hz, "lowpass_order": self.lowpass_order}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Parse the output of `to_json`."""
        scales = (Scale(scale["name"], scale["window_samples"], scale["hop_samples"]) for scale in stored["scales"])
        return cls(tuple(scales), stored["lowpass_hz"], stored["lowpass_order"])


@dataclass(frozen=True)
class ModelCard:
    """The provenance and measured accuracy of a model."""

    training_data: str
    accuracy: Mapping[str, float]
    scored_on: str = ""
    commands: Sequence[str] = field(default_factory=list)
    notes: str = ""  # Credit and limits.
    fitted: Sequence[str] = field(default_factory=list)  # Fingerprints of the training recordings.
    calibrated: Sequence[str] = field(default_factory=list)  # Fingerprints of the calibration recordings.

    def to_json(self) -> dict[str, Any]:
        """Return the stored form."""
        return {
            "training_data": self.training_data,
            "accuracy": self.accuracy,
            "scored_on": self.scored_on,
            "commands": self.commands,
            "notes": self.notes,
            "fitted": self.fitted,
            "calibrated": self.calibrated,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Parse the output of `to_json`."""
        return cls(
            training_data=stored["training_data"],
            accuracy=stored["accuracy"],
            scored_on=stored.get("scored_on", ""),
            commands=stored.get("commands", []),
            notes=stored.get("notes", ""),
            fitted=stored.get("fitted", []),
            calibrated=stored.get("calibrated", []),
        )


@dataclass(frozen=True, eq=False)
class Bundle:
    """A trained model and the configuration that is required to run it."""

    architecture: str
    weights: Weights
    preprocessing: Preprocessing
    classes: tuple[str, ...]  # The posterior's columns 1 and up; column 0 is background.
    policy: Policy
    lowest_rate_hz: float
    card: ModelCard
    config: Mapping[str, Any] = field(default_factory=dict)  # Architecture-specific settings.
    channel_counts: tuple[int, ...] = (CHANNEL_COUNT,)  # The accepted channel sets: 3 without a gyroscope, 6 with one.

    def __post_init__(self) -> None:
        if not all(self.classes) or len(set(self.classes)) < len(self.classes):
            raise ModelError(f"classes={list(self.classes)} must be distinct, non-empty names.")
        if self.channel_counts not in ((CHANNEL_COUNT,), (ACC_CHANNEL_COUNT, CHANNEL_COUNT)):
            raise ModelError(f"channel_counts={self.channel_counts} is invalid; expected (6,) or (3, 6).")
        self.policy.check_scales(self.scale_names)
        self.policy.check_classes(self.classes)

    @property
    def requires_gyroscope(self) -> bool:
        return ACC_CHANNEL_COUNT not in self.channel_counts

    @property
    def scale_names(self) -> list[str]:
        return [scale.name for scale in self.preprocessing.scales]

    @property
    def receptive_field_ms(self) -> int:
        """The window of the longest scale; 0 for a gesture ensemble, which has no scales."""
        return max((scale.window_samples for scale in self.preprocessing.scales), default=0) * SAMPLE_STEP_MS

    @cached_property
    def model_id(self) -> str:
        """A hash of the weights and preprocessing only, so that a policy change does not invalidate posteriors."""
        digest = hashlib.sha256(json.dumps([self.architecture, self.config, self.preprocessing.to_json()]).encode())
        for name in sorted(self.weights):
            digest.update(name.encode())
            digest.update(self.weights[name].tobytes())
        return digest.hexdigest()[:16]

    def build_manifest(self) -> dict[str, Any]:
        """Return the contents of `bundle.json`, in the oldest format that suffices, because a lake hashes them."""
        is_version_1 = self.requires_gyroscope and not self.policy.overridden_classes
        return {
            "format_version": 1 if is_version_1 else FORMAT_VERSION,
            "model_id": self.model_id,
            "architecture": self.architecture,
            "config": self.config,
            "preprocessing": self.preprocessing.to_json(),
            "classes": self.classes,
            "policy": self.policy.to_json(),
            "lowest_rate_hz": self.lowest_rate_hz,
            **({} if is_version_1 else {"channel_counts": self.channel_counts}),
            "card": self.card.to_json(),
        }

    def serialize_files(self) -> dict[str, bytes]:
        """Return the contents of each file by name. The manifest is last, because it marks a bundle as complete."""
        return {
            WEIGHTS_FILE: safetensors.numpy.save(dict(self.weights)),
            MANIFEST_FILE: json.dumps(self.build_manifest(), indent=2, ensure_ascii=False).encode() + b"\n",
        }


def load_bundle(directory: str | Path = SHIPPED_DIRECTORY) -> Bundle:
    """Load the bundle in `directory`, by default the shipped bundle. Loading executes no stored code."""
    directory = Path(directory) if isinstance(directory, str) else directory
    if not (directory / MANIFEST_FILE).is_file():
        raise ModelError(f"{directory} is not a bundle: it has no {MANIFEST_FILE}.")
    try:
        manifest = json.loads((directory / MANIFEST_FILE).read_bytes())
        if manifest["format_version"] > FORMAT_VERSION:
            raise ModelError(
                f"format_version={manifest['format_version']} is newer than the supported version "
                f"{FORMAT_VERSION}. Upgrade hls-har."
            )
        bundle = Bundle(
            architecture=manifest["architecture"],
            weights=safetensors.numpy.load((directory / WEIGHTS_FILE).read_bytes()),
            preprocessing=Preprocessing.from_json(manifest["preprocessing"]),
            classes=tuple(manifest["classes"]),
            policy=Policy().override(manifest["policy"]),
            lowest_rate_hz=manifest["lowest_rate_hz"],
            card=ModelCard.from_json(manifest["card"]),
            config=manifest["config"],
            channel_counts=tuple(manifest.get("channel_counts", [CHANNEL_COUNT])),
        )
        if bundle.model_id != manifest["model_id"]:
            raise ModelError(
                f"The weights or preprocessing do not match model_id={manifest['model_id']}. Restore a backup."
            )
    except ModelError as error:
        raise ModelError(f"Cannot load the bundle {directory}. {error}") from error
    except (FileNotFoundError, KeyError, SafetensorError, TypeError, ValueError) as error:
        raise ModelError(f"The bundle {directory} is damaged ({error!r}). Restore a backup.") from error
    return bundle


def save_bundle(bundle: Bundle, directory: str | Path) -> None:
    """Write `bundle` atomically to `directory`, which must be absent, be empty or contain an identical bundle."""
    directory = Path(directory).resolve()
    files = bundle.serialize_files()
    if all((directory / name).is_file() and (directory / name).read_bytes() == data for name, data in files.items()):
        return
    check_output_directory(directory)
    directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory.parent, prefix=".") as staging_directory:
        staged_bundle = Path(staging_directory, "bundle")
        staged_bundle.mkdir()
        for name, data in files.items():
            (staged_bundle / name).write_bytes(data)
        staged_bundle.replace(directory)


def check_output_directory(output_directory: Path) -> None:
    """Raise `ModelError` unless `output_directory` is absent or empty."""
    if output_directory.is_file() or any(output_directory.glob("*")):
        raise ModelError(
            f"output_directory={output_directory} is a file or a non-empty directory. "
            "Delete it or use a different path."
        )
