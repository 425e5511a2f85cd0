"""The start of a gesture run: its configuration, and the files that it must read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from data_contracts.errors import OptionError
from data_contracts.gestures.sequences import SEQUENCE_CONTRACTS
from data_contracts.readers.export_reader import READER_VERSION
from data_contracts.schemas import FILES, GESTURE_RECORDS
from hls_models import Bundle, Runtime, load_bundle
from hls_models.gestures.ensemble import Ensemble
from tasks.config.options import Options
from tasks.config.run_config import resolve_source
from tasks.execution.summary import RunSummary
from tasks.gestures.loading import OrientationCorrections
from tasks.gestures.prediction import resolve_corrections
from tasks.lake import ledger
from tasks.lake.erased_users import read_tombstones
from tasks.lake.file_versions import PendingFile
from tasks.lake.layout import Lake
from tasks.lake.saved_options import read_saved_options, write_saved_options
from tasks.lake.transaction import Replacement, Transaction, open_transaction
from tasks.sources import change_detection
from tasks.sources.listing import list_source_files
from tasks.storage.filesystem import parse_path
from tasks.storage.hashing import compute_content_id


@dataclass(frozen=True)
class GestureConfig:
    """What `gestures run` will do."""

    lake: Lake
    source_root: Path
    excluded_paths: Sequence[Path]  # The lake, the model and the demographics may all lie in the source.
    bundle: Bundle
    ensemble: Ensemble
    corrections: OrientationCorrections
    upside_down: Sequence[str] | None  # As given. None keeps the saved list.
    runtime: Runtime


def resolve_gesture_config(
    options: Options, source: str, demographics: str | None, upside_down: Sequence[str] | None
) -> GestureConfig:
    """Validate the options, and fill in what the lake has saved. Writes nothing."""
    lake = Lake.from_location(options.lake, options.lock_timeout_s)
    bundle = load_bundle(parse_path(options.model or ""))
    ensemble = Ensemble.from_bundle(bundle)
    if ensemble.task.uses_handedness and not demographics:
        raise OptionError("The model was trained with left hands mirrored, so the flow needs the demographics.")
    subjects = read_saved_options(lake).upside_down if upside_down is None else upside_down
    return GestureConfig(
        lake,
        resolve_source(source, lake),
        [lake.root, *(parse_path(path).resolve() for path in (options.model, demographics) if path)],
        bundle,
        ensemble,
        resolve_corrections(ensemble.task, demographics, subjects),
        upside_down,
        Runtime.choose(options.device, "float32"),
    )


def select_gesture_files(config: GestureConfig, flow_run_id: str) -> tuple[list[PendingFile], RunSummary]:
    """Create the lake if it is new. Returns the files to read, newest first, and the count of skipped sequences."""
    files = list(list_source_files(config.source_root, config.excluded_paths).values())
    files.sort(key=lambda file: (-file.modified_at.timestamp(), file.source_uri))
    with open_transaction(config.lake, create=True) as transaction:
        if config.upside_down is not None:
            _save_upside_down(transaction, config.upside_down)
        latest_states = ledger.read_latest_states(transaction.snapshot, "gesture")
        deleted_uris = change_detection.find_deleted_uris(config.source_root, files, latest_states)
        sequences = [latest_states[uri]["sequence"] for uri in deleted_uris]
        transaction.replace_rows(Replacement(FILES, sequences, FILES.schema.to_frame()))
    rules_id = _compute_rules_id(config)
    pending_files = [
        change_detection.build_pending_file(file, latest_states, flow_run_id=flow_run_id, rules_id=rules_id)
        for file in files
        if change_detection.needs_reading(file, latest_states, rules_id)
        or latest_states[file.source_uri]["rules_id"] != rules_id
    ]
    skipped_uris = {file.source_uri for file in files} - {file.source_uri for file in pending_files}
    skipped = transaction.snapshot.scan_table(GESTURE_RECORDS).filter(pl.col("source_uri").is_in(list(skipped_uris)))
    return pending_files, RunSummary("sequences", unchanged_count=skipped.select(pl.len()).collect().item())


def _compute_rules_id(config: GestureConfig) -> str:
    bounds = [(contract.measure, contract.low, contract.high) for contract in SEQUENCE_CONTRACTS]
    corrections = [config.corrections.is_left, sorted(config.corrections.upside_down)]
    return compute_content_id(READER_VERSION, config.bundle.model_id, config.bundle.classes, bounds, corrections)


def _save_upside_down(transaction: Transaction, subjects: Sequence[str]) -> None:
    tombstones = read_tombstones(transaction.lake)
    retained = tuple(sorted({subject for subject in subjects if subject and subject not in tombstones}))
    write_saved_options(transaction, replace(read_saved_options(transaction.lake), upside_down=retained))
