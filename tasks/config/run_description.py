"""A run's model, policy and saved options as text. A saved value is in no command line, so every summary names it."""

from data_contracts.devices.profiles import get_builtin_profiles
from hls_models import PAPER_POLICY
from tasks.config.model_selection import list_policy_changes
from tasks.config.run_config import RunConfig
from tasks.lake.metric_thresholds import MetricThresholds
from tasks.lake.model_registry import build_reference, load_model
from tasks.lake.saved_options import read_saved_options


def describe_run_config(config: RunConfig) -> tuple[str, ...]:
    """Return the summary lines that describe `config`."""
    reference = build_reference(config.bundle, config.policy)
    is_current = config.current_model and not config.is_model_upgrade
    model_name = config.options.model or ("the lake's current model" if is_current else "shipped")
    lines = [
        f"Model: {config.bundle.model_id} ({model_name}). Policy: {reference.policy_id} ({_describe_policy(config)})."
    ]
    if config.current_model and config.is_model_upgrade:
        old_model_id = load_model(config.lake, config.current_model)[0].model_id
        lines.append(
            f"The new shipped model replaces the lake's older one, {old_model_id}, for new files. Stored records "
            f"change only on a `backfill`. `hls-har models use {old_model_id}` keeps the older model."
        )
    elif config.current_model not in (None, reference):
        lines.append("Later runs still use the lake's current model and policy. `hls-har models use` changes those.")
    if saved_options := _list_saved_options(config):
        lines.append(f"Saved options in effect: {'; '.join(saved_options)}.")
    return tuple(lines)


def _describe_policy(config: RunConfig) -> str:
    if config.policy == PAPER_POLICY:
        return "paper"
    changes = [f"{key}={value}" for key, value in list_policy_changes(config.bundle, config.policy).items()]
    return f"the model's, with {', '.join(changes)}" if changes else "the model's"


def _list_saved_options(config: RunConfig) -> list[str]:
    options = config.options
    reader = config.reader
    timezone = reader.source_timezone or reader.zones.default
    descriptions = []
    if not options.user_pattern and reader.user_rule:
        descriptions.append(f"user_pattern={reader.user_rule.pattern}")
    if not options.profile and reader.profiles != get_builtin_profiles():
        descriptions.append(f"profile={','.join(profile.name for profile in reader.profiles)}")
    if not options.timezone and timezone:
        suffix = "" if timezone == reader.zones.default else f" for timestamps, {reader.zones.default} for local dates"
        descriptions.append(f"timezone={timezone}{suffix}")
    if not options.clock_timezone and reader.clock_timezone:
        descriptions.append(f"clock_timezone={reader.clock_timezone}")
    if not options.user_timezones and (user_count := len(reader.zones.by_user)):
        descriptions.append(f"user_timezones for {user_count} {'user' if user_count == 1 else 'users'}")
    thresholds = read_saved_options(config.lake).thresholds
    if not options.cut_points_mg and thresholds.cut_points_mg != MetricThresholds().cut_points_mg:
        descriptions.append(f"cut_points_mg={','.join(f'{value:g}' for value in thresholds.cut_points_mg)}")
    if not options.valid_day_hours and thresholds.valid_day_hours != MetricThresholds().valid_day_hours:
        descriptions.append(f"valid_day_hours={thresholds.valid_day_hours:g}")
    return descriptions
