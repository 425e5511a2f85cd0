"""The only declaration of the run options. Commands, flows and settings take names, help and defaults from here.

`--help` imports this module, so it uses the standard library only.
"""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from data_contracts.errors import OptionError
from tasks.lake import DEFAULT_LOCK_TIMEOUT_S
from tasks.lake.metric_thresholds import MetricThresholds
from tasks.storage.urls import check_no_credentials


def _declare_option(default: object, metavar: str | None, description: str) -> Any:
    return field(default=default, metadata={"metavar": metavar, "description": description})


@dataclass(frozen=True)
class Options:
    """The options of a command or flow. None selects the lake's saved value, or else the built-in behavior."""

    __pydantic_config__: ClassVar[Any] = {"extra": "forbid"}

    lake: str = _declare_option("lake", "DIRECTORY", "The lake: a local path or an s3:// URL.")
    model: str | None = _declare_option(
        None, "BUNDLE|shipped", "The model. Default: the lake's current one, if a lake is used, else the shipped one."
    )
    policy: str | None = _declare_option(
        None, "paper|FILE.toml", 'How records are decoded: "paper", or a TOML file of changes to the model\'s policy.'
    )
    profile: str | None = _declare_option(
        None, "NAME|FILE.toml", "The device. Default: the last file given for this source, else detected by header."
    )
    user_pattern: str | None = _declare_option(
        None, "stem|folder|REGEX", 'How a path names its user: "stem", "folder" or a regular expression.'
    )
    start: str | None = _declare_option(None, "TIME", "When a single export with elapsed time began, in ISO 8601.")
    timezone: str | None = _declare_option(None, "ZONE", "The zone of local dates, and of times that have no zone.")
    user_timezones: str | None = _declare_option(
        None, "FILE", "A CSV file with user_id, timezone and, optionally, from_date."
    )
    device: Literal["auto", "cpu", "cuda"] = _declare_option("auto", None, "Where networks run. auto prefers a GPU.")
    precision: Literal["auto", "float32"] = _declare_option(
        "auto", None, "auto uses reduced precision where the hardware makes it faster."
    )
    dask_scheduler: str | None = _declare_option(None, "ADDRESS", "Distribute the work over this Dask cluster.")
    max_refused_share: float = _declare_option(
        0.5, "FRACTION", "Fail the run if a greater fraction of its new input is rejected."
    )
    min_refused: int = _declare_option(5, "N", "The smallest count of rejections that can fail a run.")
    cut_points_mg: str | None = _declare_option(
        None, "L,M,V", "The lowest ENMO of light, moderate and vigorous minutes. Default: 44.8,100.6,428.8."
    )
    valid_day_hours: float | None = _declare_option(None, "HOURS", "The wear that a valid day needs. Default: 16.")
    lock_timeout_s: float = _declare_option(
        DEFAULT_LOCK_TIMEOUT_S, "SECONDS", "How long to wait for another process's lock on the lake."
    )
    clock_timezone: str | None = _declare_option(
        None, "ZONE|wearer", "The zone to which device clocks were set. Default: the wearer's zone."
    )

    def __post_init__(self) -> None:
        # Commands build their options before Prefect starts, which would store them as flow parameters.
        if self.dask_scheduler and set("@?") & set(self.dask_scheduler):
            raise OptionError("dask_scheduler may not hold credentials. Set them in Dask's TLS configuration instead.")
        for value in vars(self).values():
            check_no_credentials(str(value))
        if not 0 <= self.max_refused_share <= 1:
            raise OptionError(f"max_refused_share={self.max_refused_share} must be from 0 to 1.")
        if not self.lock_timeout_s >= 0:
            raise OptionError(f"lock_timeout_s={self.lock_timeout_s} must be at least 0.")
        MetricThresholds().override(self.cut_points_mg, self.valid_day_hours)
        if self.min_refused < 1:
            raise OptionError(f"min_refused={self.min_refused} must be at least 1.")
