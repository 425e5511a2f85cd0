"""Network definitions and their inference paths."""
