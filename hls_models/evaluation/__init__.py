"""Metrics for predicted records and class labels."""
