"""The stages from a file of sequences to gesture predictions."""
