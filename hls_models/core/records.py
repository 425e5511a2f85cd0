"""The activity record, used for both predictions and annotations."""

from dataclasses import dataclass

OTHER_EXERCISE = "other_exercise"  # The class of sustained exercise that is none of a model's other classes.


@dataclass(frozen=True)
class Record:
    """One activity, from `start_ms` to `end_ms`."""

    activity: str
    start_ms: int
    end_ms: int
    confidence: float = 1.0

    @property
    def duration_s(self) -> float:
        return (self.end_ms - self.start_ms) / 1000

    def compute_overlap_ms(self, other: "Record") -> int:
        """Return the duration of the intersection with `other`, or 0 if the records are disjoint."""
        return max(min(self.end_ms, other.end_ms) - max(self.start_ms, other.start_ms), 0)
