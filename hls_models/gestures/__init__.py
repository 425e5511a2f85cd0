"""Gesture classification of short sequences: features, networks, and an ensemble weighted by hill climbing."""
