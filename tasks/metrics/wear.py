"""Wear detection after van Hees et al. (2013): an hour without movement on two axes is not worn."""

import functools

import polars as pl

from data_contracts.signals.recording import GRAVITY
from tasks.metrics.seconds import AXES

WINDOW_MINUTES = 60

_MAX_STILL_STD = 0.013 * GRAVITY
_MAX_STILL_RANGE = 0.050 * GRAVITY
_MIN_STILL_AXES = 2
_MIN_SAMPLED_MINUTES = WINDOW_MINUTES // 2


def aggregate_wear_statistics() -> list[pl.Expr]:
    """Return the aggregations of a minute's seconds that `flag_worn_minutes` needs, apart from `sample_count`."""
    weights = pl.col("sample_count").cast(pl.Float64)
    return [(pl.col("^(mean|square)_.$") * weights).sum(), pl.col("^min_.$").min(), pl.col("^max_.$").max()]


def flag_worn_minutes(minutes: pl.DataFrame) -> pl.Series:
    """Return whether each of `minutes`, sorted by the index `minute`, is worn. It depends on 59 minutes each way.

    A minute is not worn if any still window contains it. A window that is centered on the minute would count the
    first and last half hour of non-wear as worn.
    """
    indices = pl.int_range(minutes["minute"][0] - WINDOW_MINUTES, minutes["minute"][-1] + WINDOW_MINUTES, eager=True)
    grid = indices.to_frame("minute").join(minutes, on="minute", how="left", maintain_order="left")
    return grid.select(_build_worn_expression()).to_series()


@functools.cache
def _build_worn_expression() -> pl.Expr:
    """Cached, because it takes as long to build as to evaluate."""
    is_sampled = pl.col("sample_count").is_not_null()
    is_complete = (
        is_sampled
        & is_sampled.shift(WINDOW_MINUTES - 1, fill_value=False)
        & (is_sampled.cast(pl.Int32).rolling_sum(WINDOW_MINUTES, min_samples=1) >= _MIN_SAMPLED_MINUTES)
    )
    is_worn = (
        pl.when(_flag_window_minutes(is_complete))
        .then(~_flag_window_minutes(is_complete & _is_still(WINDOW_MINUTES, center=False)))
        # A recording that is shorter than a window is judged whole.
        .otherwise(~_is_still(2 * WINDOW_MINUTES - 1, center=True))
    )
    return is_worn.filter(is_sampled)


def _flag_window_minutes(is_window_end: pl.Expr) -> pl.Expr:
    return is_window_end.cast(pl.Int32).reverse().rolling_max(WINDOW_MINUTES, min_samples=1).reverse() > 0


def _is_still(minute_count: int, *, center: bool) -> pl.Expr:
    def compute_mean(name: str) -> pl.Expr:
        total, count = (
            pl.col(column).rolling_sum(minute_count, min_samples=1, center=center) for column in (name, "sample_count")
        )
        return total / count

    def is_axis_still(axis: str) -> pl.Expr:
        variance = compute_mean(f"square_{axis}") - compute_mean(f"mean_{axis}") ** 2
        maximum = pl.col(f"max_{axis}").rolling_max(minute_count, min_samples=1, center=center)
        minimum = pl.col(f"min_{axis}").rolling_min(minute_count, min_samples=1, center=center)
        return (variance < _MAX_STILL_STD**2) & (maximum - minimum < _MAX_STILL_RANGE)

    return pl.sum_horizontal(map(is_axis_still, AXES)) >= _MIN_STILL_AXES
