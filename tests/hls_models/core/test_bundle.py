import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from hls_models import ModelError, load_bundle, save_bundle
from hls_models.core.bundle import SHIPPED_DIRECTORY
from tests.support.motion import CLASSES


def test_load_bundle_returns_the_saved_bundle(bundle):
    save_bundle(bundle, "saved")
    assert load_bundle("saved").build_manifest() == bundle.build_manifest()
    assert sorted(path.name for path in Path().rglob("*")) == ["bundle.json", "saved", "weights.safetensors"]


def test_save_bundle_raises_when_directory_contains_a_different_bundle(bundle):
    save_bundle(bundle, "saved")
    save_bundle(bundle, "saved")
    with pytest.raises(ModelError, match="non-empty directory"):
        save_bundle(replace(bundle, classes=("x", "y")), "saved")
    assert load_bundle("saved").classes == CLASSES


def test_model_id_depends_only_on_weights_and_preprocessing(bundle):
    assert replace(bundle, policy=replace(bundle.policy, top_k=3), classes=("x", "y")).model_id == bundle.model_id
    assert replace(bundle, preprocessing=replace(bundle.preprocessing, lowpass_hz=8.0)).model_id != bundle.model_id
    assert replace(bundle, weights={**bundle.weights, "1s.mean": np.ones(6, np.float32)}).model_id != bundle.model_id


@pytest.mark.parametrize(
    ("file_name", "modify_content", "message"),
    [
        ("bundle.json", lambda data: data.replace(b'"format_version": 1', b'"format_version": 3'), "newer"),
        ("bundle.json", lambda data: data[:50], "damaged"),
        ("weights.safetensors", lambda data: data[:5000], "damaged"),
        ("weights.safetensors", lambda data: data[:-1] + b"\x01", "do not match"),
    ],
)
def test_load_bundle_raises_when_bundle_is_damaged_or_newer(bundle, file_name, modify_content, message):
    save_bundle(bundle, "saved")
    path = Path("saved", file_name)
    path.write_bytes(modify_content(path.read_bytes()))
    with pytest.raises(ModelError, match=message):
        load_bundle("saved")


def test_shipped_bundle_is_small_and_records_its_provenance():
    bundle = load_bundle()
    assert sum(path.stat().st_size for path in SHIPPED_DIRECTORY.iterdir()) < 5e6
    assert " ".join(bundle.classes) == (
        "badminton basketball jumping kicking other_exercise rowing running stairs table_tennis walking"
    )
    assert not bundle.requires_gyroscope
    assert bundle.policy.max_merge_gap_s <= 60
    assert "scripts.rebuild_shipped_model" in bundle.card.commands[0]
    assert "Licence: CC-BY-4.0" in bundle.card.notes
    assert not {"hapt", "swimming", "ulift", "rope"} & set(re.findall(r"\w+", bundle.card.training_data))


def test_receptive_field_is_the_window_of_the_longest_scale():
    assert load_bundle().receptive_field_ms == 73_000
