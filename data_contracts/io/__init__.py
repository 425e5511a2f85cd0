"""Bytes, text and small tables."""
