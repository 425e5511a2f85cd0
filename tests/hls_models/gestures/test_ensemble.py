from dataclasses import replace

import numpy as np
import pytest

from hls_models import Runtime, load_bundle, save_bundle
from hls_models.core.bundle import ModelCard
from hls_models.gestures.ensemble import Ensemble, GestureTaskSpec
from hls_models.gestures.features import Sensors, extract_features
from hls_models.gestures.presets import Member, Preset
from hls_models.gestures.training.train import TrainingSet, train_ensemble
from hls_models.training.job import Session
from tests.support.models import DEVICES

LABELS = np.arange(24) % 2


@pytest.fixture(scope="module")
def sequences(build_random_signals):
    """Random signals, in which class 1 has five times the acceleration of class 0."""
    signals = [build_random_signals(12 + seed % 5, seed) for seed in range(len(LABELS))]
    scaled = [replace(raw, acc=raw.acc * (1, 5)[label]) for raw, label in zip(signals, LABELS, strict=True)]
    return [extract_features(sequence, 10) for sequence in scaled]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("architecture", ["se-transformer", "mamba", "triple-branch", "statistics"])
def test_trained_ensemble_classifies_unseen_sequences_after_bundle_round_trip(sequences, architecture, device):
    examples = TrainingSet.from_sequences(sequences[:16], LABELS[:16], ["ann"] * 8 + ["bob"] * 8, folds=2, seed=0)
    members = [Member("statistics", "acceleration", width=16), Member("statistics", "imu", width=16)]
    members.append(Member(architecture, "imu+", any_wrist=True, cross_entropy=1, width=16))
    preset = Preset(tuple(members), epoch_count=1, fewest_steps=20, max_steps=20, learning_rate=0.01)
    result = train_ensemble(examples, GestureTaskSpec(["weak", "strong"]), preset, Session(device))
    assert set(result.validations) >= {Sensors.ACCELERATION, Sensors.IMU}

    probabilities = result.ensemble.predict_probabilities(sequences[16:], Runtime(device))
    assert probabilities.argmax(axis=1).tolist() == LABELS[16:].tolist()
    save_bundle(result.ensemble.to_bundle(ModelCard("Simulated.", {})), "saved")
    restored = Ensemble.from_bundle(load_bundle("saved"))
    np.testing.assert_allclose(restored.predict_probabilities(sequences[16:], Runtime()), probabilities, atol=1e-4)
