"""Write a new bundle, atomically, to a disk or to S3."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from upath import UPath

from hls_models import Bundle, save_bundle
from hls_models.core.bundle import WEIGHTS_FILE, ModelCard, check_output_directory
from tasks.storage.filesystem import parse_path, write_bytes
from tasks.storage.hashing import compute_content_id


def write_bundle(bundle: Bundle, directory: Path) -> None:
    """Write `bundle` to a new `directory`. S3 has no rename, so there the manifest is written last."""
    if not isinstance(directory, UPath):
        save_bundle(bundle, directory)
        return
    _check_unused(directory)
    for name, content in bundle.serialize_files().items():
        write_bytes(directory / name, content)


def _check_unused(directory: Path) -> None:
    """On S3, weights without a manifest are an interrupted upload, which may be overwritten."""
    if not isinstance(directory, UPath) or [path.name for path in directory.glob("*")] != [WEIGHTS_FILE]:
        check_output_directory(directory)


@dataclass(frozen=True)
class TrainingResult:
    """What `train` and `calibrate` wrote."""

    output_directory: str
    rejections: Sequence[str]
    notices: Sequence[str]
    card: ModelCard
    model_id: str


def validate_output_directory(out: str) -> Path:
    """Return the absolute path of `out`. Raises `ModelError` if it is in use, before any training is done."""
    output_directory = parse_path(out).resolve()
    _check_unused(output_directory)
    return output_directory


def get_checkpoint_directory(output_directory: Path) -> Path:
    """Return a hidden local directory: beside `output_directory`, or in the cache for S3."""
    sibling = (
        Path.home() / ".cache" / "hls-har" / compute_content_id(str(output_directory))
        if isinstance(output_directory, UPath)
        else output_directory
    )
    return sibling.with_name(f".{sibling.name}.checkpoints")


def finish_bundle(bundle: Bundle, output_directory: Path) -> None:
    """Write `bundle`, and delete its checkpoints."""
    write_bundle(bundle, output_directory)
    shutil.rmtree(get_checkpoint_directory(output_directory), ignore_errors=True)
