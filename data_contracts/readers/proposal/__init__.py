"""Proposal of a profile for an unknown table, from its column names and its data."""
