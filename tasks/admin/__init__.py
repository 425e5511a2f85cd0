"""Maintenance and erasure."""
