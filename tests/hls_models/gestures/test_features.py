from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from hls_models.core.series import GRAVITY
from hls_models.gestures.features import COLUMNS, Sensors, detect_sensors, extract_features
from hls_models.gestures.signals import Signals

ANGULAR_VELOCITY = np.array([0.5, -1.0, 2.0])
GYRO = np.tile(ANGULAR_VELOCITY, (40, 1))


@pytest.fixture
def constant_rotation():
    time_s = np.arange(len(GYRO))[:, None] / 10
    attitude = Rotation.from_rotvec([0.3, 0.8, -0.2]) * Rotation.from_rotvec(time_s * ANGULAR_VELOCITY)
    return Signals(attitude.apply([0, 0, GRAVITY], inverse=True), attitude.as_quat(scalar_first=True))


@pytest.mark.parametrize("source", ["quaternions", "negated quaternions", "gyro"])
def test_extract_features_recovers_angular_velocity_when_rotation_is_constant(constant_rotation, source):
    signs = np.random.default_rng(0).choice([-1, 1], (len(GYRO), 1))
    signals = {
        "quaternions": constant_rotation,
        "negated quaternions": replace(constant_rotation, rotation=constant_rotation.rotation * signs),
        "gyro": Signals(constant_rotation.acc, gyro=GYRO),
    }
    features = extract_features(signals[source], 10)
    expected_distance = np.linalg.norm(ANGULAR_VELOCITY) / 10
    np.testing.assert_allclose(features[:, COLUMNS["angular_velocity"]], GYRO, atol=1e-5)
    np.testing.assert_allclose(features[:, COLUMNS["angular_distance"]], expected_distance, atol=1e-5)
    np.testing.assert_allclose(features[:, COLUMNS["linear_acc"]], 0, atol=1e-5)


def test_extract_features_matches_a_worked_example():
    tof = np.full((2, 5, 8, 8), -1.0)
    tof[1, 0, [0, 7], 7] = [105, 205]
    tof[:, 4] = np.nan
    signals = Signals(np.array([[1, 2, 3], [2, 1, 5]]), thermal=np.array([[20.0] * 5, [21.5] * 5]), tof=tof)
    last_row = {name: extract_features(signals, 10)[1, columns] for name, columns in COLUMNS.items()}
    assert (last_row["d_acc"].tolist(), last_row["proxy"].tolist()) == ([1, -1, 2], [7, 1, -3])
    assert last_row["thermal"][::5].tolist() == [21.5, 1.5]
    assert last_row["tof"][0::5] == pytest.approx([155, 50, 205, 105, -100, 1, -0.5])
    assert last_row["tof"][1::5].tolist() == [255, 0, 255, 255, 0, 0, 0]
    assert np.isnan(last_row["tof"][4::5]).all()


def test_orientation_corrections_reproduce_upright_right_hand_features(build_random_signals):
    right = build_random_signals(30)
    attitude = Rotation.from_quat(right.rotation, scalar_first=True)
    reflection = np.diag([-1, 1, 1])
    tof1, tof2, tof3, tof4, tof5 = right.tof.swapaxes(0, 1)
    left = Signals(
        right.acc @ reflection,
        Rotation.from_matrix(reflection @ attitude.as_matrix() @ reflection).as_quat(scalar_first=True),
        thermal=right.thermal[:, [0, 1, 4, 3, 2]],
        tof=np.stack([np.flip(tof1, 2), np.flip(tof2, 2), np.flip(tof5, 1), np.flip(tof4, 2), np.flip(tof3, 1)], 1),
    )
    z_rotation = Rotation.from_rotvec([0, 0, np.pi])
    upside_down = Signals(
        z_rotation.apply(right.acc),
        (attitude * z_rotation).as_quat(scalar_first=True),
        thermal=right.thermal[:, [0, 3, 4, 1, 2]],
        tof=np.stack([tof1, tof4, tof5, tof2, tof3], 1),
    )
    for corrected in (left.mirror_hand(), upside_down.rotate_upside_down()):
        np.testing.assert_allclose(extract_features(corrected, 10), extract_features(right, 10), atol=1e-3)


@pytest.mark.parametrize("apply_correction", [Signals.mirror_hand, Signals.rotate_upside_down])
def test_orientation_corrections_agree_for_gyro_and_quaternions(constant_rotation, apply_correction):
    actual = extract_features(apply_correction(Signals(constant_rotation.acc, gyro=GYRO)), 10)
    np.testing.assert_allclose(actual, extract_features(apply_correction(constant_rotation), 10), atol=1e-4)


def test_detect_sensors_returns_the_largest_complete_set(build_random_signals):
    signals = build_random_signals(10)
    assert detect_sensors(extract_features(signals, 10)) == Sensors.ALL
    assert detect_sensors(extract_features(replace(signals, tof=signals.tof * np.nan), 10)) == Sensors.IMU
    assert detect_sensors(extract_features(replace(signals, rotation=None), 10)) == Sensors.ACCELERATION
