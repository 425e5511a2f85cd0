"""Timestamps and time zones."""
