"""Step and repetition counters."""
