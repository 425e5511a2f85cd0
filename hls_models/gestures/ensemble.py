"""A trained ensemble: its predictions, and its conversion to and from a bundle."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hls_models.core.bundle import GESTURE_ARCHITECTURE, Bundle, ModelCard, Preprocessing
from hls_models.core.errors import ModelError
from hls_models.core.policy import Policy
from hls_models.core.runtime import Runtime
from hls_models.gestures.batching import PackedSequences
from hls_models.gestures.features import Sensors, detect_sensors
from hls_models.gestures.inference import compute_probabilities
from hls_models.gestures.networks import GestureNetwork
from hls_models.gestures.presets import Member
from hls_models.networks.weights import export_weights, load_weights


@dataclass(frozen=True)
class GestureTaskSpec:
    """The classes and the recording conditions of a gesture data set."""

    classes: Sequence[str]
    targets: Sequence[str] | None = None  # The target classes of the competition's metric.
    rate_hz: float = 10.0
    uses_handedness: bool = False  # Whether left hands were mirrored in training.

    @property
    def is_target(self) -> NDArray[np.bool_] | None:
        return None if self.targets is None else np.array([name in self.targets for name in self.classes])


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Gesture networks, and the weights with which their probabilities are averaged."""

    task: GestureTaskSpec
    members: Sequence[Member]
    networks: Sequence[Sequence[GestureNetwork]]  # Indexed by member, then by fold.
    weights: Mapping[Sensors, Sequence[float]]  # One weight per member, for each sensor set.

    def predict_probabilities(self, sequences: Sequence[NDArray[np.float32]], runtime: Runtime) -> NDArray[np.float32]:
        """Map features, each (steps, features), to probabilities of shape (sequences, classes).

        Each sequence uses the member weights of its sensor set.
        """
        probabilities = np.zeros((len(sequences), len(self.task.classes)), np.float32)
        if not sequences:
            return probabilities
        packed = PackedSequences.from_sequences(sequences)
        weights = np.array([self.weights[self.select_sensors(features)] for features in sequences])
        for networks, member_weights in zip(self.networks, weights.T, strict=True):
            for network in networks if len(indices := np.flatnonzero(member_weights)) else ():
                fold_probabilities = compute_probabilities(network.to(runtime.device), packed, indices, runtime)
                probabilities[indices] += fold_probabilities * member_weights[indices, None] / len(networks)
        if not np.isfinite(probabilities).all():
            raise ModelError("A gesture network overflowed. Check the units of the sequences.")
        return probabilities.clip(0, 1)

    def select_sensors(self, features: NDArray[np.float32]) -> Sensors:
        """Return the largest sensor set that `features` contains and that this ensemble has weights for."""
        return min(detect_sensors(features), max(self.weights))

    def to_bundle(self, card: ModelCard) -> Bundle:
        """Return a bundle with the weights of every network, and an unused policy."""
        arrays: dict[str, NDArray[Any]] = {}
        for member_index, networks in enumerate(self.networks):
            for fold, network in enumerate(networks):
                arrays |= export_weights(network, f"{member_index}.{fold}.")
        task = self.task
        config = {
            "task": {"targets": task.targets, "rate_hz": task.rate_hz, "knows_hands": task.uses_handedness},
            "members": [member.to_json() for member in self.members],
            "folds": [len(networks) for networks in self.networks],
            "weights": {sensors.key: list(weights) for sensors, weights in self.weights.items()},
        }
        policy = Policy(stable_weights=(), boundary_weights=())
        classes = tuple(task.classes)
        return Bundle(GESTURE_ARCHITECTURE, arrays, Preprocessing(()), classes, policy, task.rate_hz, card, config)

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> Self:
        """Load the output of `to_bundle`."""
        if bundle.architecture != GESTURE_ARCHITECTURE:
            raise ModelError(
                f"The model has architecture={bundle.architecture!r} and finds activity records; "
                "expected a gesture model."
            )
        config = bundle.config
        members = [Member.from_json(stored) for stored in config["members"]]

        def load_network(member_index: int, fold: int) -> GestureNetwork:
            network = GestureNetwork(members[member_index], len(bundle.classes))
            return load_weights(network, bundle.weights, f"{member_index}.{fold}.")

        networks = [[load_network(index, fold) for fold in range(count)] for index, count in enumerate(config["folds"])]
        weights = {sensors: config["weights"][sensors.key] for sensors in Sensors if sensors.key in config["weights"]}
        task = GestureTaskSpec(bundle.classes, *(config["task"][key] for key in ("targets", "rate_hz", "knows_hands")))
        return cls(task, members, networks, weights)
