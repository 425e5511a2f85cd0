"""`models import`: find or download published checkpoints, and convert them."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from hls_models import Bundle, ModelError
from hls_models.networks.cnn_bilstm.checkpoint_import import import_checkpoints
from tasks.storage.filesystem import parse_path

_CHECKPOINT_DIRECTORY = "saved_models"


def import_model(source: str, classes: Sequence[str] | None, lowest_rate_hz: float | None) -> Bundle:
    """Convert the checkpoints at `source`: a directory in the published layout, or `hf://OWNER/REPO[@REVISION]`."""
    fetch_file = _build_downloader(source) if source.startswith("hf://") else partial(_find_file, source)
    return import_checkpoints(fetch_file, classes, lowest_rate_hz)


def _find_file(directory: str, name: str) -> Path:
    for path in (parse_path(directory) / name, parse_path(directory) / _CHECKPOINT_DIRECTORY / name):
        if path.is_file():
            return path
    raise ModelError(f"{directory} has no {name}. Give the directory that contains the published checkpoints.")


def _build_downloader(url: str) -> Callable[[str], Path]:
    """The first download resolves the revision to a commit, so that a concurrent push cannot mix two versions."""
    from huggingface_hub import hf_hub_download  # Slow to import.

    repository, _, revision = url.removeprefix("hf://").strip("/").partition("@")

    def download_file(name: str) -> Path:
        nonlocal revision
        try:
            path = Path(hf_hub_download(repository, name, subfolder=_CHECKPOINT_DIRECTORY, revision=revision or None))
        except Exception as error:  # The hub's errors and its HTTP client's share no base class.
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            raise ModelError(
                f"Cannot download {_CHECKPOINT_DIRECTORY}/{name} from {url} ({cause}). "
                "Check OWNER/REPO and the network, or download the directory and import that."
            ) from error
        revision = path.parents[1].name  # The cache's layout is snapshots/COMMIT/saved_models/NAME.
        return path

    return download_file
