from pathlib import Path
from unittest import mock

import pytest

from hls_models import ModelError
from tasks.training.checkpoint_import import import_model
from tests.support.models import write_checkpoints

COMMIT = "a" * 40


@pytest.mark.parametrize(("suffix", "revision"), [("", None), ("@v1", "v1"), ("@refs/pr/4", "refs/pr/4")])
def test_import_model_downloads_every_file_from_one_commit(suffix, revision):
    write_checkpoints(directory := Path("snapshots", COMMIT, "saved_models"))
    with mock.patch("huggingface_hub.hf_hub_download", side_effect=lambda _, name, **__: directory / name) as download:
        import_model(f"hf://owner/repo{suffix}", ["a", "b"], None)
    requests = [(call.args[0], call.kwargs["revision"]) for call in download.call_args_list]
    assert requests == [("owner/repo", revision)] + [("owner/repo", COMMIT)] * 6


def test_import_model_names_the_error_type_when_message_is_empty():
    with (
        mock.patch("huggingface_hub.hf_hub_download", side_effect=TimeoutError),
        pytest.raises(ModelError, match="TimeoutError"),
    ):
        import_model("hf://owner/repo", None, None)
