"""`inspect`: the metrics, repairs and contract results of one export."""

from collections.abc import Sequence
from dataclasses import dataclass

from data_contracts.devices.user_ids import check_timezone_user_ids
from data_contracts.errors import RefusedError
from data_contracts.quality.contract import find_first_violation
from data_contracts.quality.metrics import REPAIR_METRICS
from data_contracts.readers.export_reader import ParsedRecording, find_single_export
from data_contracts.schemas import METRIC_COLUMNS
from data_contracts.timing.unix_time import format_unix_ms
from tasks.config.model_selection import get_requirements, resolve_model
from tasks.config.options import Options
from tasks.config.reader_config import resolve_reader_config
from tasks.sources.standalone_exports import StandaloneExport
from tasks.sources.stretches import build_contracts
from tasks.storage.filesystem import parse_path


@dataclass(frozen=True)
class Inspection:
    """The output of `inspect`."""

    lines: Sequence[str]
    is_rejected: bool


def inspect_file(file: str, options: Options) -> Inspection:
    """Read and validate the export that contains `file`."""
    reader = resolve_reader_config(options)
    bundle, _ = resolve_model(options)
    try:
        export = find_single_export(parse_path(file), reader.profiles)
        user_id = StandaloneExport(export).parse_user_id(reader)
        check_timezone_user_ids(reader.zones.by_user, [user_id])
        parsed = reader.read_export(export, user_id)
    except RefusedError as error:
        return Inspection([f"Rejected before its metrics were computed. {error}"], is_rejected=True)
    metrics = parsed.measures
    contracts = build_contracts(parsed, get_requirements(bundle), allow_relative_time=True)
    violation = find_first_violation(metrics, contracts)
    acceptance = (
        "Accepted by segment, which counts from 0. run needs a start." if parsed.has_relative_time else "Accepted."
    )
    lines = [
        f"Files: {', '.join(map(str, export.files))}",
        f"Profile: {parsed.profile.name}",
        f"User: {user_id}",
        f"Time: {_format_interval(parsed, metrics.start_ms, metrics.end_ms)}",
        "\nMetrics",
        *_format_metrics(parsed, [name for name in METRIC_COLUMNS if name not in REPAIR_METRICS]),
        "\nRepairs",
        *_format_metrics(parsed, REPAIR_METRICS),
        *_format_exclusions(parsed),
        "\nContracts",
        *(
            f"  pass  {contract.format_range_check(metrics)}"
            if contract.is_satisfied_by(metrics)
            else f"  FAIL  {contract.format_violation(metrics)}"
            for contract in contracts
            if contract.applies_to(metrics)
        ),
        f"\nRejected. {violation}" if violation else f"\n{acceptance}",
    ]
    return Inspection(lines, is_rejected=bool(violation))


def _format_interval(parsed: ParsedRecording, *bounds_ms: float) -> str:
    return " to ".join(
        f"{time_ms / 1000:.2f} s" if parsed.has_relative_time else format_unix_ms(time_ms) for time_ms in bounds_ms
    )


def _format_metrics(parsed: ParsedRecording, names: Sequence[str]) -> list[str]:
    values = {name: getattr(parsed.measures, name) for name in names}
    return [f"  {name:28} {round(value, 3)}" for name, value in values.items() if value is not None]


def _format_exclusions(parsed: ParsedRecording) -> list[str]:
    exclusions = parsed.exclusions
    by_cause = exclusions.intervals_by_cause.items()
    intervals = sorted((start_ms, end_ms, cause) for cause, array in by_cause for start_ms, end_ms in array)
    lines = [f"  {_format_interval(parsed, start_ms, end_ms)}: {cause}" for start_ms, end_ms, cause in intervals]
    if exclusions.gyro_defect:
        lines.append(f"  The whole gyroscope: {exclusions.gyro_defect}")
    return ["\nExcluded", *lines] if lines else []
