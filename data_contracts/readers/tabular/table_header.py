"""The layout of a table, as matched to a profile."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from data_contracts.devices.profiles import Profile, SensorColumns
from data_contracts.readers.tabular.title_block import TitleValues
from data_contracts.signals.raw_samples import SensorName
from data_contracts.timing.timestamp_parsing import ClockFormat

ROW_INDEX_COLUMN = "row index"  # The clock column of a table that is timed by its rate. No normalized name has a space.


@dataclass(frozen=True)
class TableHeader:
    """The columns of a file, matched to a profile."""

    profile: Profile
    names: tuple[str, ...]  # One per column: the profile's spelling if it matches, or else the normalized name.
    raw_names: Sequence[str]  # The file's spelling.
    separator: str
    data_line_index: int = 0
    first_row: Sequence[str] = ()  # The fields at `data_line_index`.
    title: TitleValues = field(default_factory=TitleValues)
    sensor_names: tuple[SensorName, ...] = ()  # Set by `require_sensors`.

    @property
    def matched_column_count(self) -> int:
        return len({*self.names} & {*self.profile.column_names})

    @property
    def sensors(self) -> list[SensorColumns]:
        return [getattr(self.profile, name) for name in self.sensor_names]

    @property
    def channels(self) -> list[str]:
        return [name for sensor in self.sensors for name in sensor.required_columns]

    @property
    def rate_hz(self) -> float | None:
        return self.title.rate_hz or self.profile.rate_hz

    @property
    def clock_columns(self) -> list[str]:
        """The first sensor's clock column, followed by the gyroscope's if the file has both."""
        primary_columns = self._filter_clock_columns(self.profile.clock)
        gyro_columns = self._filter_clock_columns(self.profile.gyro_clock)
        if not primary_columns and self.rate_hz and (self.profile.clock_optional or not self.profile.clock):
            primary_columns = [ROW_INDEX_COLUMN]
        if self.sensor_names == ("gyro",):
            return (gyro_columns or primary_columns)[:1]
        return primary_columns[:1] + (gyro_columns[:1] if primary_columns and "gyro" in self.sensor_names else [])

    @property
    def is_elapsed(self) -> bool:
        return self.get_clock_format(self.clock_columns[0]).startswith(("elapsed", "counter"))

    @property
    def required_columns(self) -> list[str]:
        """The columns of the file that are parsed."""
        device_columns = [name for name in self.names if name == self.profile.device_column][:1]
        return [*(name for name in self.clock_columns if name != ROW_INDEX_COLUMN), *self.channels, *device_columns]

    def get_clock_format(self, column: str) -> ClockFormat:
        """Return the format of one of `clock_columns`. The title's date format applies unless the year is first."""
        if column == ROW_INDEX_COLUMN:
            return "counter"
        clock_format = self.profile.clock_formats[column]
        starts_with_year = self.get_first_value(column)[:4].isdigit()
        if clock_format == "iso8601" and self.title.date_format and not starts_with_year:
            return f"{self.title.date_format} %H:%M:%S%.f"
        return clock_format

    def get_first_value(self, column: str) -> str:
        """Return the text of `column` in the first row, or an empty string."""
        return dict(zip(self.names, self.first_row, strict=False)).get(column, "").strip()

    def _filter_clock_columns(self, formats: dict[str, ClockFormat]) -> list[str]:
        return [name for name in formats if name in self.names and (formats[name] != "counter" or self.rate_hz)]
