"""Cross-validated training of a gesture ensemble."""
