"""A range check on one metric."""

from collections.abc import Sequence
from dataclasses import dataclass

from data_contracts.timing.unix_time import format_unix_ms


@dataclass(frozen=True)
class Contract:
    """An inclusive range for one metric. A bound of None is open. Stored ids hash `measure`, the bounds and `unit`."""

    title: str
    measure: str  # The attribute of the metrics object to check.
    low: float | None
    high: float | None
    unit: str
    cause: str  # The probable cause of a violation, and its remedy.

    def applies_to(self, metrics: object) -> bool:
        """Return False if the metric is None, as those of a sensor that the recording lacks are."""
        return getattr(metrics, self.measure) is not None

    def is_satisfied_by(self, metrics: object) -> bool:
        """Return whether the metric is within the bounds. NaN is never within a bound."""
        if not self.applies_to(metrics):
            return True
        value: float = getattr(metrics, self.measure)
        return (self.low is None or value >= self.low) and (self.high is None or value <= self.high)

    def format_violation(self, metrics: object) -> str:
        """Format the value, the allowed range and the probable cause."""
        return f"{self.format_range_check(metrics)} {self.cause}"

    def format_range_check(self, metrics: object) -> str:
        """Format the value and the allowed range."""
        bounds = [("at least", self.low), ("at most", self.high)]
        allowed = " and ".join(f"{label} {self._format_value(bound)}" for label, bound in bounds if bound is not None)
        return f"{self.title} is {self._format_value(getattr(metrics, self.measure))}; allowed: {allowed}."

    def _format_value(self, value: float) -> str:
        if self.unit == "%":
            return f"{value:.1%}"
        return format_unix_ms(value) if self.unit == "date" else f"{value:.4g} {self.unit}".rstrip()


def find_first_violation(metrics: object, contracts: Sequence[Contract]) -> str | None:
    """Return the message of the first contract that `metrics` violates, or None."""
    violated_contracts = (contract for contract in contracts if not contract.is_satisfied_by(metrics))
    return next((contract.format_violation(metrics) for contract in violated_contracts), None)
