"""The lake's copy of every bundle and policy that it has used, and which of them is current."""

import functools
import json
import threading
from dataclasses import dataclass
from pathlib import Path

from hls_models import Bundle, Policy, load_bundle
from tasks.lake.layout import Lake
from tasks.lake.transaction import Transaction
from tasks.storage.filesystem import read_json
from tasks.storage.hashing import compute_content_id

_load_lock = threading.Lock()


@dataclass(frozen=True)
class ModelReference:
    """A stored bundle and policy."""

    bundle_id: str  # Not `model_id`: two bundles with the same weights can name their classes differently.
    policy_id: str


@dataclass(frozen=True)
class StoredBundle:
    """A summary of a bundle in the lake."""

    directory: Path
    model_id: str
    architecture: str
    classes: tuple[str, ...]

    @property
    def bundle_id(self) -> str:
        return self.directory.name


def build_reference(bundle: Bundle, policy: Policy) -> ModelReference:
    return ModelReference(compute_content_id(bundle.build_manifest()), compute_content_id(policy.to_json())[:16])


def store_model(transaction: Transaction, bundle: Bundle, policy: Policy) -> ModelReference:
    """Copy `bundle` and `policy` into the lake, unless it has them."""
    reference = build_reference(bundle, policy)
    for name, content in bundle.serialize_files().items():
        if not (path := _get_bundle_directory(transaction.lake, reference) / name).exists():
            transaction.write_bytes(path, content)
    if not (path := _get_policy_path(transaction.lake, reference)).exists():
        transaction.write_json(path, policy.to_json())
    return reference


def set_current_model(transaction: Transaction, reference: ModelReference, *, is_pinned: bool = False) -> None:
    """Make `reference` current. The previous model is recorded too, so that a rollback needs no inference.

    A pinned model is not replaced when a newer shipped model supersedes it.
    """
    lake = transaction.lake
    model_id = load_model(lake, reference)[0].model_id
    previous = [recent for recent in read_recent_models(lake) if load_model(lake, recent)[0].model_id != model_id]
    entries: list[dict[str, object]] = [
        {"bundle_id": entry.bundle_id, "policy_id": entry.policy_id} for entry in (reference, *previous[:1])
    ]
    if is_pinned:
        entries[0]["is_pinned"] = True
    transaction.write_json(lake.models_directory / "current.json", entries)


def is_current_model_pinned(lake: Lake) -> bool:
    """Return whether the current model, which must exist, was set with `is_pinned`."""
    return read_json(lake.models_directory / "current.json", lambda entries: bool(entries[0].get("is_pinned")))


def read_recent_models(lake: Lake) -> list[ModelReference]:
    """Return the current model, then the previous one."""
    if not (path := lake.models_directory / "current.json").is_file():
        return []
    return read_json(
        path, lambda entries: [ModelReference(entry["bundle_id"], entry["policy_id"]) for entry in entries]
    )


def read_current_model(lake: Lake) -> ModelReference | None:
    return next(iter(read_recent_models(lake)), None)


def list_stored_bundles(lake: Lake) -> list[StoredBundle]:
    """Return every bundle that the lake has a copy of, without loading weights."""
    paths = sorted((lake.models_directory / "bundles").glob("*/bundle.json"))
    manifests = {path.parent: json.loads(path.read_bytes()) for path in paths}
    return [
        StoredBundle(directory, manifest["model_id"], manifest["architecture"], tuple(manifest["classes"]))
        for directory, manifest in manifests.items()
    ]


def find_bundle_id(lake: Lake, model_id: str, classes: str) -> str | None:
    """Find the stored bundle that has the `model_id` and `classes` of a row of `recordings`."""
    for stored in list_stored_bundles(lake):
        if (stored.model_id, ", ".join(stored.classes)) == (model_id, classes):
            return stored.bundle_id
    return None


def load_model(lake: Lake, reference: ModelReference) -> tuple[Bundle, Policy]:
    """Load a stored model once per process, because tasks receive references and not weights."""
    with _load_lock:
        return _load_cached(lake, reference)


@functools.lru_cache(maxsize=4)
def _load_cached(lake: Lake, reference: ModelReference) -> tuple[Bundle, Policy]:
    policy = read_json(_get_policy_path(lake, reference), Policy().override)
    return load_bundle(_get_bundle_directory(lake, reference)), policy


def _get_bundle_directory(lake: Lake, reference: ModelReference) -> Path:
    return lake.models_directory / "bundles" / reference.bundle_id


def _get_policy_path(lake: Lake, reference: ModelReference) -> Path:
    return lake.models_directory / "policies" / f"{reference.policy_id}.json"
