from types import SimpleNamespace

import pytest

from data_contracts.errors import OptionError
from flows.runner import deployment_paths


@pytest.fixture
def deployment(monkeypatch):
    monkeypatch.setattr(deployment_paths, "deployment", SimpleNamespace(id="a-deployment"))


@pytest.mark.parametrize("path", ["/data/lake", "~/lake", "s3://watches/lake"])
def test_check_absolute_path_accepts_absolute_path_when_deployed(deployment, path):
    deployment_paths.check_absolute_path("lake", path)


@pytest.mark.parametrize("path", ["lake", "../lake", ""])
def test_check_absolute_path_rejects_relative_path_when_deployed(deployment, path):
    with pytest.raises(OptionError, match=f"lake={path!r} must be an absolute path"):
        deployment_paths.check_absolute_path("lake", path)


def test_check_absolute_path_accepts_relative_path_when_not_deployed():
    deployment_paths.check_absolute_path("lake", "lake")
