"""Gesture sequences and demographics."""
