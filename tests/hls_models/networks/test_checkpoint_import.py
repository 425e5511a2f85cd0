import json
import os
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from hls_models import PAPER_POLICY, ModelError
from hls_models.networks.cnn_bilstm.checkpoint_import import import_checkpoints
from tests.support.models import build_random_network, write_checkpoints
from tests.support.motion import CLASSES, COUNTS_PER_SI_UNIT

DIRECTORY = Path("published")


class DirectoryCreatingPickle:
    def __reduce__(self):
        return os.mkdir, ("executed",)


@pytest.mark.parametrize("numpy_core", ["numpy.core", "numpy._core"])
def test_import_checkpoints_reads_numpy_1_and_2_pickles_and_converts_to_si(numpy_core):
    write_checkpoints(DIRECTORY, numpy_core)
    bundle = import_checkpoints(DIRECTORY.joinpath, CLASSES)
    assert bundle.policy == replace(PAPER_POLICY, top_k=0)
    assert bundle.scale_names == ["3s", "5s", "8s"]
    np.testing.assert_array_equal(
        bundle.weights["5s.path.2.conv.weight"], build_random_network().path[2].conv.weight.detach()
    )
    np.testing.assert_allclose(bundle.weights["8s.std"], 1000 / COUNTS_PER_SI_UNIT, rtol=1e-6)
    assert list(bundle.card.accuracy.values()) == [0.75] * 3


@pytest.mark.parametrize("file_name", ["best_3s.pth", "norm_params_5s.pkl"])
def test_import_checkpoints_executes_no_pickled_code(file_name):
    write_checkpoints(DIRECTORY)
    with (DIRECTORY / file_name).open("wb") as file:
        (torch.save if file_name.endswith("pth") else pickle.dump)({"mean": DirectoryCreatingPickle()}, file)
    with pytest.raises(ModelError, match=f"Rejected .*{file_name}"):
        import_checkpoints(DIRECTORY.joinpath, CLASSES)
    assert not Path("executed").exists()


@pytest.mark.parametrize(("classes", "message"), [(None, "2 classes .* but 5"), (["a", "a"], "distinct")])
def test_import_checkpoints_raises_when_class_names_are_invalid(classes, message):
    write_checkpoints(DIRECTORY)
    with pytest.raises(ModelError, match=message):
        import_checkpoints(DIRECTORY.joinpath, classes)


def test_import_checkpoints_raises_when_config_names_a_path():
    write_checkpoints(DIRECTORY)
    config_path = DIRECTORY / "ensemble_config.json"
    config = json.loads(config_path.read_text())
    config["selected_models"]["3s"] = "../outside"
    config_path.write_text(json.dumps(config))
    with pytest.raises(ModelError, match="plain names"):
        import_checkpoints(DIRECTORY.joinpath, CLASSES)
