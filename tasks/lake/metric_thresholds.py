"""The thresholds of intensity and of a valid day, which a lake stores."""

from dataclasses import dataclass

from data_contracts.errors import OptionError

INTENSITIES = ("inactive", "light", "moderate", "vigorous")


@dataclass(frozen=True)
class MetricThresholds:
    """The defaults are for adults and the non-dominant wrist (Hildebrand et al., 2014 and 2017)."""

    cut_points_mg: tuple[float, ...] = (44.8, 100.6, 428.8)  # The lowest ENMO of light, moderate and vigorous.
    valid_day_hours: float = 16.0

    def __post_init__(self) -> None:
        cut_points = self.cut_points_mg
        if not (len(cut_points) == 3 and 0 < cut_points[0] < cut_points[1] < cut_points[2] < float("inf")):
            raise OptionError(f"cut_points_mg={cut_points} must be three ascending numbers, as in 44.8,100.6,428.8.")
        if not 0 < self.valid_day_hours <= 24:
            raise OptionError(f"valid_day_hours={self.valid_day_hours:g} must be over 0 and at most 24.")

    def override(self, cut_points_mg: str | None, valid_day_hours: float | None) -> MetricThresholds:
        """Return a copy with the options that are not None."""
        try:
            cut_points = tuple(map(float, cut_points_mg.split(","))) if cut_points_mg else self.cut_points_mg
        except ValueError as error:
            raise OptionError(
                f"cut_points_mg={cut_points_mg} must be three numbers, as in 44.8,100.6,428.8."
            ) from error
        return MetricThresholds(cut_points, self.valid_day_hours if valid_day_hours is None else float(valid_day_hours))
