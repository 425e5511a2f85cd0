"""The contracts on a recording: for each metric, the allowed range and the probable cause of a violation."""

from dataclasses import dataclass

from data_contracts.devices.profiles import Profile
from data_contracts.quality.contract import Contract

MAX_RECORDING_DAYS = 60
MAX_CLOCK_LEAD_MS = 600_000  # The maximum by which a device clock may be ahead of the host clock.

_YEAR_1971_MS = 31_536_000_000
_YEAR_2010_MS = 1_262_304_000_000
_MAX_RATE_HZ = 5000


@dataclass(frozen=True)
class ModelRequirements:
    """The sampling rate, stretch duration and sensors that a model requires."""

    lowest_rate_hz: float
    min_stretch_s: float
    requires_gyroscope: bool = True

    @property
    def min_accepted_rate_hz(self) -> float:
        """`lowest_rate_hz`, less a tolerance of 10% for a slow clock."""
        return 0.9 * self.lowest_rate_hz


def build_recording_contracts(profile: Profile, requirements: ModelRequirements, now_ms: int) -> list[Contract]:
    """Build the contracts on `QualityMetrics` at the Unix time `now_ms`.

    One defect can violate several contracts, so they are ordered such that the first violation identifies it.
    Stored ids hash this order.
    """
    rates = [("Sampling rate", "rate_hz"), ("Sampling rate of the gyroscope", "gyro_rate_hz")]
    limits = profile.limits
    is_elapsed = any(clock_format.startswith("elapsed") for clock_format in profile.clock.values())
    return [
        Contract(
            "Content: the fraction of unreadable rows", "unreadable_share", None, limits.unreadable_share, "%",
            "The file is corrupt, or its values are not plain numbers such as -1234.5. Export it again.",
        ),
        Contract(
            "Clock: the first sample's date", "start_ms", _YEAR_1971_MS, None, "date",
            "The elapsed time has no usable start. Give --start, or add one such as 2026-03-01T08-00Z to the name."
            if is_elapsed else
            "The timestamps are probably in seconds rather than milliseconds. If the device clock was not set, give "
            "the time of the first sample with --start.",
        ),
        Contract(
            "Clock: the first sample's date", "start_ms", _YEAR_2010_MS, None, "date",
            "The device clock was probably not set. Give the time of the first sample with --start.",
        ),
        Contract(
            "Clock: the last sample's date", "end_ms", None, now_ms + MAX_CLOCK_LEAD_MS, "date",
            "The date is in the future: the device clock is wrong, or the unit is finer than milliseconds.",
        ),
        Contract(
            "Clock: the time spanned by samples with one timestamp", "stamp_span_s", None, limits.stamp_span_s, "s",
            "The timestamps were rounded by a spreadsheet or a 32-bit type. Export the file again.",
        ),
        Contract(
            "Clock: the ratio of lag-1 to lag-2 sample differences", "zigzag", None, limits.zigzag, "times",
            "The rows of two devices alternate. Split the file by device.",
        ),
        *(
            Contract(
                title, metric, rate_hz * (1 - limits.rate_tolerance), rate_hz * (1 + limits.rate_tolerance), "Hz",
                f"Profile {profile.name} expects {rate_hz:g} Hz. Check the device's setting, or use another profile.",
            )
            for title, metric in rates
            if (rate_hz := profile.rate_hz)
        ),
        *(
            Contract(
                title, metric, requirements.min_accepted_rate_hz, _MAX_RATE_HZ, "Hz",
                "That is the rate at which the values change. The model requires raw samples at "
                f"{requirements.lowest_rate_hz:g} Hz or more, not aggregates or repeated values.",
            )
            for title, metric in rates
        ),
        Contract(
            "Content: the recorded time", "recorded_hours", None, MAX_RECORDING_DAYS * 24, "h",
            f"A recording is limited to {MAX_RECORDING_DAYS} days. Split the file.",
        ),
        Contract(
            "Channels: the number of usable channels", "channel_count", 6 if requirements.requires_gyroscope else 3,
            None, "", "The model requires a gyroscope, but the recording's is absent or defective. `hls-har inspect` "
            "shows which. Use a model that accepts the accelerometer alone.",
        ),
        Contract(
            "Channels: the fraction of time with only one sensor", "unpaired_share", None, limits.unpaired_share, "%",
            "The accelerometer stopped recording.",
        ),
        Contract(
            "Content: the fraction of interpolated samples", "bridged_share", None, limits.bridged_share, "%",
            "Most packets were lost, or the device records only in short bursts.",
        ),
        Contract(
            "Content: the longest stretch without a gap", "longest_stretch_s", requirements.min_stretch_s, None, "s",
            "The stretch is shorter than one window of the model.",
        ),
        Contract(
            "Units: the angular speed in motion", "moving_rotation", None, limits.moving_rotation, "rad/s",
            "This is implausible for a wrist. The gyroscope's values are probably in degrees per second, or counts.",
        ),
        Contract(
            "Channels: the time that an accelerometer axis is dead in motion", "acc_stuck_s", None, limits.stuck_s,
            "s", "The axis is stuck, or has only noise. The accelerometer is off or defective.",
        ),
        Contract(
            "Units: the stationary magnitude of acceleration", "quiet_magnitude", *limits.quiet_magnitude, "m/s²",
            "Expected about 9.81. The values are in other units (g, mg or counts), or gravity was removed.",
        ),
        Contract(
            "Units: the time with implausible acceleration", "impossible_s", None, limits.impossible_s, "s",
            "Most of the file is in other units. Split it where the units change.",
        ),
        Contract(
            "Units: the fraction of high-intensity motion without rotation", "rigid_share", None, limits.rigid_share,
            "%", "The gyroscope's values are probably in rad/s where degrees are expected.",
        ),
        Contract(
            "Channels: the fraction of saturated samples in motion", "saturated_share", None, limits.saturated_share,
            "%", "The sensor's range is too narrow for this motion. Record with a wider range.",
        ),
    ]  # fmt: skip
