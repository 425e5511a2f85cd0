"""Annotated corpora."""
