"""The one resolution of a run's options against its lake."""

from dataclasses import dataclass
from pathlib import Path

from data_contracts.devices.user_ids import check_timezone_user_ids
from data_contracts.errors import OptionError
from data_contracts.schemas import RECORDINGS
from hls_models import Bundle, Policy
from tasks.config.model_selection import is_current_model_superseded, resolve_model
from tasks.config.options import Options
from tasks.config.reader_config import ReaderConfig, resolve_reader_config
from tasks.config.stored_users import read_user_ids
from tasks.lake.layout import Lake
from tasks.lake.model_registry import ModelReference, read_current_model
from tasks.storage.errors import StorageError
from tasks.storage.filesystem import is_below, parse_path


@dataclass(frozen=True)
class RunConfig:
    """The resolved options of `run` or `backfill`."""

    options: Options
    lake: Lake
    source: str | None
    reader: ReaderConfig
    bundle: Bundle
    policy: Policy
    current_model: ModelReference | None  # The lake's, before the run.
    is_model_upgrade: bool = False  # Whether `bundle` is the shipped model, in place of a superseded current one.


def resolve_run_config(options: Options, source: str | None) -> RunConfig:
    """Validate `options`, and fill in what the lake has saved. Writes nothing."""
    lake = Lake.from_location(options.lake, options.lock_timeout_s)
    if source:
        resolve_source(source, lake)
    else:
        lake.check_created()
    reader = resolve_reader_config(options, lake, source)
    if options.user_timezones and not source:  # With a source, discovery checks the listed users.
        check_timezone_user_ids(reader.zones.by_user, read_user_ids(lake, [RECORDINGS]))
    bundle, policy = resolve_model(options, lake)
    is_model_upgrade = not options.model and is_current_model_superseded(lake)
    return RunConfig(options, lake, source, reader, bundle, policy, read_current_model(lake), is_model_upgrade)


def resolve_source(source: str, lake: Lake) -> Path:
    """Return the absolute path of `source`, after checking that it can be ingested into `lake`."""
    if not parse_path(source).exists():
        raise StorageError(f"The source {source} does not exist. Check the path, and that its disk is mounted.")
    root = parse_path(source).resolve()
    if is_below(root, lake.root):
        raise OptionError(f"The source {root} lies inside the lake. Give --lake a directory of its own.")
    lake.check_creatable()
    return root
