"""The readers of binary device formats."""
