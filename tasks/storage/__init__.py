"""Paths, atomic writes and locks, on a local disk or S3."""
